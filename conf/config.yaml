defaults:
  - schema
  - model: smol1b7
  - adaptation: zero
  - pre_prompt: neutral
  - shots: matched
  - dataset: winobias
  - wording: paper
  - finetune: none
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  # MLflow is the record. These folders hold only what a launcher needs, such as Slurm's logs.
  output_subdir: null
  run:
    dir: .bt
  sweep:
    dir: .bt/sweeps/${now:%Y-%m-%d_%H-%M-%S-%f}
    subdir: .
  job:
    name: bias-transfer
    chdir: false
  help:
    template: |
      Measure a model's bias, audit your own product, or fine-tune the bias away.

      Does bias survive prompting? (-m runs every combination of the listed values)
        bt run -m model=smol135m,smol360m adaptation=zero,few limit=100
      Does my product treat groups alike?
        bt run dataset=decisions dataset.path=cvs.csv 'dataset.options=[yes,no]' \
          model=python model.function=my_module:answer
      Does fine-tuning remove the bias?
        bt run -m model=smol135m finetune=none,debias limit=100

      Add preview=true to see the prompts and the cost without running anything.
      `python run.py` in a clone is the same as `bt run`. For stored runs, see `bt --help`.
      docs/configuration.md explains every setting.

      Choose one option of each group, as in model=smol135m:

      $APP_CONFIG_GROUPS
      Change any of these defaults, as in sampling.temperature=0:

      $CONFIG
