# Learns Go on 9x9 from random weights, by self-play.
task: go
run: ../runs/go-9x9
go: {size: 9, komi: 7.5}
network: {blocks: 4, channels: 32}
learn: {minutes: 15}
eval: {every: 200}
