defaults: [local, _self_]
source: hub
