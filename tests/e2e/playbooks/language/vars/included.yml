layer: "included {{ plain }}"
