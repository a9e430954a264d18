# Your own code as the model: model.function=my_module:answer
defaults: [/python_model_schema@_here_]
