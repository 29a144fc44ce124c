"""The colours that pictures and charts share."""

# Okabe and Ito's, which people with colour blindness can tell apart, on light and on dark.
SERIES = ("#0f7fc0", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#b5a800", "#8a94a0")
BLUE, ORANGE, GREEN, RED, PINK, *_, GREY = SERIES
