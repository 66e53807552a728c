# Draws docs/benchmarks.png from the rows of docs/benchmarks.md that end in a speed.
lines <- readLines("docs/benchmarks.md")
parts <- regmatches(lines, regexec("^\\| ([^|]+) \\|.* ([0-9.]+)x \\|$", lines))
found <- lengths(parts) > 0
heading <- startsWith(lines, "## ")
section <- c("", substring(lines[heading], 4))[cumsum(heading) + 1][found]
rows <- data.frame(do.call(rbind, parts)[, -1])
names(rows) <- c("name", "speed")
rows$speed <- as.double(rows$speed)
titles <- c("Models, networks, fits and posteriors", "Single operations and files")
panels <- split(rows, 1 + section %in% c("Single operations", "Files and sparse matrices"))

png("docs/benchmarks.png", 1900, 900, res = 120)
par(mfrow = c(1, 2), mar = c(4, 24, 2, 1), cex = 0.75, las = 1)
for (i in seq_along(panels)) {
  with(panels[[i]], {
    y <- rev(seq_along(name))
    colour <- ifelse(speed < 1, "#c2410c", "#1d4ed8")
    plot(speed, y,
      log = "x", xlim = range(rows$speed), axes = FALSE, pch = 19, col = colour, ylab = "",
      xlab = "Speed over the peer", main = titles[i]
    )
    abline(v = 1, col = "grey50")
    segments(1, y, speed, col = colour)
    axis(1, 2^(-3:8), paste0(2^(-3:8), "x"))
    axis(2, y, gsub("`", "", name), tick = FALSE, cex.axis = 0.9, gap.axis = -1)
  })
}
invisible(dev.off())
