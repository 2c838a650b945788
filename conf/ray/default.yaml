address: null
dashboard: true
dashboard_port: 8265
