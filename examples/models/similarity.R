# Prints how alike sentences are in meaning, from -1 to 1.
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)[1])
source(file.path(dirname(gsub("~+~", " ", script, fixed = TRUE)), "load.R"), chdir = TRUE)

command <- read_command(
  "similarity.R [--model=NAME_OR_FOLDER] [--bits=8] SENTENCE SENTENCE ...", formals(load_bert),
  least = 2
)
embeddings <- sentence_embedder(command$model, bits = command$bits)(command$inputs)
similarities <- as.array(tcrossprod(embeddings))
numbers <- seq_along(command$inputs)
dimnames(similarities) <- list(numbers, numbers)
writeLines(c(paste0(numbers, ": ", command$inputs), ""))
print(round(similarities, 2))
