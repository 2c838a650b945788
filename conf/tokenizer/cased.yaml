name: cased
