#!/bin/sh
# Computes the missing tasks of the full run, then regenerates results/reference/.
set -eu
output_directory=results/reference

reproduce run --all
holdout_run_options="--protocol holdout --reducers lda,pca,nca,ist,mmi"
reproduce run $holdout_run_options --dataset letter --dims 1,2,3,4,6,8
reproduce run $holdout_run_options --dataset landsat
reproduce run $holdout_run_options --dataset phoneme

mkdir -p $output_directory/figures
paper_filter="--protocol paper --seed 0"
holdout_filter="--protocol holdout --seed 0"
reproduce table $paper_filter --compare > $output_directory/paper.md
reproduce table $paper_filter --compare --format csv > $output_directory/paper.csv
reproduce table $paper_filter --study all > $output_directory/studies.md
reproduce table $paper_filter --study all --format csv > $output_directory/studies.csv
reproduce table $holdout_filter > $output_directory/holdout.md
reproduce table $holdout_filter --format csv > $output_directory/holdout.csv
reproduce check $paper_filter --verbose > $output_directory/claims.txt
reproduce report $paper_filter --figures $output_directory/figures --output $output_directory/report.html
python scripts/versions.py > $output_directory/versions.txt
