winner: skipped
