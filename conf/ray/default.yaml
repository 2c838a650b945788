address: null
dashboard: true
dashboard_port: null
fork_server: true
dashboard_host: ${oc.env:W2V_DASHBOARD_HOST,127.0.0.1}
wait_seconds: 600
