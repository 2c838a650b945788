address: null
dashboard: true
dashboard_port: 8265
fork_server: true
