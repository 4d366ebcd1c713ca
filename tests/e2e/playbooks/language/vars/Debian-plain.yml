late: "late {{ plain }}"
