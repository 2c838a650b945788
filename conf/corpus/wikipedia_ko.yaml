defaults: [hub, _self_]
path: wikimedia/wikipedia
config: "20231101.ko"
