name: huggingface
path: null  # a Hub id, a tokenizer.json or its folder
