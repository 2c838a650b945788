defaults: [hub, _self_]
path: afmck/text8
