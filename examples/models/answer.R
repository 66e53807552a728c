# Prints a small language model's answer to a question.
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)[1])
source(file.path(dirname(gsub("~+~", " ", script, fixed = TRUE)), "load.R"), chdir = TRUE)

command <- read_command(
  "answer.R [--model=NAME_OR_FOLDER] [--bfloat16] [--bits=8] [--tokens=200] QUESTION",
  c(formals(load_llama), tokens = "200")
)
generate <- llama_generator(load_llama(command$model, command$bfloat16, command$bits))
tokenizer <- bpe_tokenizer(command$model)
count <- utils::type.convert(command$tokens, as.is = TRUE)
answer <- generate(tokenizer$chat(paste(command$inputs, collapse = " ")), count)
writeLines(tokenizer$decode(answer))
if (length(answer) == count) message("The answer was cut off. Raise --tokens for more.")
