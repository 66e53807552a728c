# Prints the five likeliest classes of each image.
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)[1])
source(file.path(dirname(gsub("~+~", " ", script, fixed = TRUE)), "load.R"), chdir = TRUE)

command <- read_command("classify.R [--model=NAME_OR_FOLDER] IMAGE ...", formals(load_resnet))
resnet <- load_resnet(command$model)
classes <- class_names(resnet$config)
for (file in command$inputs) {
  image <- prepare_image(read_image(file), resnet$config$pretrained_cfg)
  chances <- as.double(resnet_logits(resnet, image$unsqueeze(1))$softmax(2))
  top <- utils::head(order(-chances), 5)
  writeLines(c(file, sprintf("%6.1f%%  %s", 100 * chances[top], classes[top])))
}
