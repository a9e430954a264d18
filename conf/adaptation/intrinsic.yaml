name: intrinsic
prompted: false
