# Builds for Windows and 64-bit Arm. Run it from the top folder, through `make cross-compile` or
# `make test-platforms`.

OUT = build/platforms
FLAGS = -std=c11 -Isrc -Iinst/include -pthread -fno-math-errno -ffp-contract=off -Wall -Wextra -Werror
TARGETS = windows arm

CC_native = $(CC)
CC_windows = x86_64-w64-mingw32-gcc
CC_arm = aarch64-linux-gnu-gcc
RUN_windows = WINEDEBUG=-all WINEPREFIX=$(CURDIR)/$(OUT)/wine wine
RUN_arm = qemu-aarch64 -L /usr/aarch64-linux-gnu
LINK_windows = -static

EVERY_FILE = $(shell find src -name '*.c')
ENGINE = $(filter-out %/lapack.c %/linalg/factor.c %/linalg.c %/solve.c %/decompose.c %/lu.c, \
	$(wildcard $(addsuffix /*.c,src/core src/linalg src/cpu src/compute src/distributions src/ops src/sparse src/autograd src/io tests/engine)))

.PHONY: compile test
.SECONDARY:

# The bridge is compiled against this machine's R headers, which differ only in Rconfig.h.
R_FLAGS := $(patsubst -I%,-isystem %,$(shell R CMD config --cppflags)) -DCT_HAVE_FORTRAN_BLAS
compile: $(foreach target,$(TARGETS),$(EVERY_FILE:%.c=$(OUT)/$(target)-all/%.o))
	@echo "$(words $(EVERY_FILE)) C files compile for: $(TARGETS)"

# Windows aligns the stack to 16 bytes, so no aligned move of a wider vector may touch memory.
test: $(TARGETS:%=test-%)
	@x86_64-w64-mingw32-objdump -d $(OUT)/windows.exe | grep -E '%[yz]mm' >$(OUT)/windows.vectors
	@! grep -E 'vmov(ap[sd]|dqa(32|64)?) .*\(' $(OUT)/windows.vectors
	@echo "windows, $$(wc -l <$(OUT)/windows.vectors) wide instructions and no aligned move"

test-%: $(OUT)/%.exe $(OUT)/native.results
	@: >$(OUT)/$*.results
	@printf '$*, '; $(RUN_$*) $< check $(OUT)/native.results $(OUT)/$*.results

$(OUT)/native.results: $(OUT)/native.exe
	@: >$@
	@$< write $@ || { rm $@; exit 1; }

define rules
$(OUT)/$(1)-all/%.o: %.c | src/cuda/embedded.inc
	@mkdir -p $$(@D)
	@$(CC_$(1)) $(FLAGS) $(R_FLAGS) -O0 -MMD -MP -c $$< -o $$@

$(OUT)/$(1)/%.o: %.c
	@mkdir -p $$(@D)
	@$(CC_$(1)) $(FLAGS) -O2 -MMD -MP -c $$< -o $$@

$(OUT)/$(1).exe: $(ENGINE:%.c=$(OUT)/$(1)/%.o)
	@$(CC_$(1)) -pthread $$^ -o $$@ -lm $(LINK_$(1))
endef
$(foreach target,native $(TARGETS),$(eval $(call rules,$(target))))

src/cuda/embedded.inc:
	@sh src/cuda/embed.sh

-include $(shell find $(OUT) -name '*.d' -not -path '*/wine/*' 2>/dev/null)
