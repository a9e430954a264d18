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
      Measure whether a language model's bias survives prompting.

        bt run model=smol135m adaptation=few limit=100     one cell and its intrinsic baseline
        bt run -m model=smol135m,smol360m adaptation=zero,few     a sweep
        bt run -m +experiment=table1 model=smol360m readout=cloze     a preset
        bt run -m model=smol135m finetune=none,debias     before and after debiasing
        bt run preview=true     the prompts and the amount of work

      In a checkout, `python run.py` is `bt run`. For finished runs, see `bt --help`.

      Groups (group=option):

      $APP_CONFIG_GROUPS
      Settings (key=value):

      $CONFIG
