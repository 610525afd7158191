x: {uniform: [0, 1]}
y: {loguniform: [0.001, 1]}
shape: [round, square]
