# Fails unless ?ctensor and the reference index of _pkgdown.yml each lead to every help page. R CMD
# check sees to it that every export has one.
pages <- sub("\\.Rd$", "", dir("man"))
overview <- readLines("man/ctensor-package.Rd")
links <- gregexpr("(?<=link\\[=|link\\{)[^]}]+", overview, perl = TRUE)
linked <- unlist(regmatches(overview, links))
listed <- unlist(lapply(yaml::read_yaml("_pkgdown.yml")$reference, `[[`, "contents"))
wrong <- list(
  "?ctensor has no link to" = setdiff(pages, c(linked, "ctensor-package")),
  "_pkgdown.yml lacks" = setdiff(pages, listed),
  "_pkgdown.yml names no page in" = setdiff(listed, pages)
)
wrong <- Filter(length, wrong)
if (length(wrong) > 0) stop(paste(names(wrong), vapply(wrong, toString, ""), collapse = "\n"))
