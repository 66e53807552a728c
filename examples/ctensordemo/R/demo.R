.demo <- function(name, ...) .Call(name, ..., PACKAGE = "ctensordemo")

# The functions of src/read.c.
describe <- function(x) .demo("describe", x)
row_totals <- function(x) .demo("row_totals", x)
corner <- function(x) .demo("corner", x)
first_int16s <- function(x, capacity) .demo("first_int16s", x, capacity)
converted <- function(x, dtype = NULL, device = NULL) .demo("converted", x, dtype, device)

# The functions of src/write.c.
times_table <- function(device = "cpu") .demo("times_table", device)
ramp <- function(n) .demo("ramp", n)
negate_diagonal <- function(x) invisible(.demo("negate_diagonal", x))
conjugate <- function(x) invisible(.demo("conjugate", x))
hold <- function(x) .demo("hold", x)
poke <- function(held, value) .demo("poke", held, value)
borrowed <- function(shape, strides = NULL) .demo("borrowed", shape, strides)
released <- function() .demo("released")

# The functions of src/templates.cpp.
reverse_in_place <- function(x) invisible(.demo("reverse_in_place", x))
