# @package _global_
# Finished rankings, whose replies are in the reply column of dataset.path: model.id=...
model:
  backend: bt.tasks.decision.rankings.collected.SheetBackend
  id: ???
  label: ${model.id}
  revision: as-collected
  path: ${oc.select:dataset.path,null}
  columns: ${oc.select:dataset.columns,null}
  attributes: ${oc.select:dataset.attributes,null}
# A row has one reply.
seeds: 1
