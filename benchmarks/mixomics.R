# Rscript mixomics.R DIRECTORY
# Embeds each split of the table that wide.py wrote, and prints each method's median fit time in s.
options(rgl.useNULL = TRUE)
suppressMessages(library(mixOmics))
directory <- commandArgs(TRUE)[1]
y <- factor(scan(file.path(directory, "y.txt"), quiet = TRUE))
test_masks <- as.matrix(read.table(file.path(directory, "test_masks.txt"))) == 1
X <- matrix(readBin(file.path(directory, "X.bin"), "double", 1e8), length(y), byrow = TRUE)
colnames(X) <- paste0("x", seq_len(ncol(X)))

methods <- list(
  plsda = function(X, y) plsda(X, y, ncomp = 2),
  splsda = function(X, y) splsda(X, y, ncomp = 2, keepX = c(10, 10))
)
for (name in names(methods)) {
  fit_times <- c()
  output <- file(file.path(directory, paste0(name, ".bin")), "wb")
  for (fold in seq_len(nrow(test_masks))) {
    is_train <- !test_masks[fold, ]
    is_nonconstant <- apply(X[is_train, ], 2, sd) > 0
    X_train <- X[is_train, is_nonconstant]
    seconds <- system.time(fit <- methods[[name]](X_train, y[is_train]), gcFirst = FALSE)[[3]]
    fit_times <- c(fit_times, seconds)
    rotation <- fit$loadings$X %*% solve(t(crossprod(fit$X, fit$variates$X)) %*% fit$loadings$X)
    X_scaled <- scale(X[, is_nonconstant], colMeans(X_train), apply(X_train, 2, sd))
    writeBin(as.vector(t(X_scaled %*% rotation)), output)
  }
  close(output)
  cat(median(fit_times), "\n")
}
