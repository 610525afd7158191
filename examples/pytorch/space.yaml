lr: {loguniform: [1e-4, 0.3]}
hidden: {choice: [16, 32, 64]}
