dir: null
resume: false
storage: null
