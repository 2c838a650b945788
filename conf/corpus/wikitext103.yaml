defaults: [hub, _self_]
path: Salesforce/wikitext
config: wikitext-103-raw-v1
