address: null
dashboard: true
dashboard_port: null
fork_server: true
