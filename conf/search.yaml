defaults:
  - config
  - tune: default
  - _self_
