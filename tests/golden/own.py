print({}["rate"])
