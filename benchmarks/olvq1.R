# The paper's LVQ protocol with R's `class` package. Prints the seconds taken and the mean error.
# Arguments: training CSV, test CSV (label first, no header), number of prototypes.
library(class)
arguments <- commandArgs(TRUE)
train <- read.csv(arguments[1], header = FALSE)
test <- read.csv(arguments[2], header = FALSE)
n_prototypes <- as.integer(arguments[3])
x <- as.matrix(train[, -1])
labels <- factor(train[, 1])
set.seed(0)
start_time <- proc.time()[["elapsed"]]
eligible <- which(knn(x, x, labels, k = 5, use.all = FALSE) == labels)
errors <- replicate(10, {
  indices <- sample(eligible, min(n_prototypes, length(eligible)))
  codebook <- olvq1(x, labels, list(x = x[indices, , drop = FALSE], cl = labels[indices]))
  mean(as.character(lvqtest(codebook, as.matrix(test[, -1]))) != as.character(test[, 1]))
})
cat(proc.time()[["elapsed"]] - start_time, 100 * mean(errors))
