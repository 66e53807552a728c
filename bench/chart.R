# Draws docs/benchmarks.png from the rows of docs/benchmarks.md that have a speed and a target.
lines <- readLines("docs/benchmarks.md")
parts <- regmatches(lines, regexec("^\\| (.+?) \\|.* ([0-9.]+)x \\| ([0-9.]+)x[^|]*\\|$", lines))
found <- lengths(parts) > 0
heading <- startsWith(lines, "## ")
section <- c("", substring(lines[heading], 4))[cumsum(heading) + 1]
rows <- data.frame(do.call(rbind, parts)[, -1], section[found])
names(rows) <- c("name", "speed", "target", "section")
rows[2:3] <- lapply(rows[2:3], as.double)
titles <- c("Models, fits and files", "Passes and products", "Awkward cases")
panel <- 1 + rows$section %in% c("Passes over large tensors", "Products and transforms")
panels <- split(rows, replace(panel, rows$section == titles[3], 3))

png("docs/benchmarks.png", 2700, 1250, res = 120)
par(mfrow = c(1, 3), mar = c(4, 28, 2, 1), cex = 0.7, las = 1)
for (i in seq_along(panels)) {
  with(panels[[i]], {
    y <- rev(seq_along(name))
    colour <- ifelse(speed < 1, "#c2410c", "#1d4ed8")
    plot(speed, y,
      log = "x", xlim = range(rows$speed), axes = FALSE, pch = 19, col = colour, ylab = "",
      xlab = "Speed over the fastest peer; a stroke marks the target",
      main = titles[i]
    )
    abline(v = 1, col = "grey50")
    segments(1, y, speed, col = colour)
    points(target, y, pch = "|")
    axis(1, 2^(-3:8), paste0(2^(-3:8), "x"))
    axis(2, y, gsub("`", "", name), tick = FALSE, cex.axis = 0.9, gap.axis = -1)
  })
}
invisible(dev.off())
