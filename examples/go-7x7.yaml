# Learns Go on 7x7 from random weights, by self-play.
task: go
run: ../runs/go-7x7
go: {size: 7, komi: 9}
network: {blocks: 4, channels: 32}
learn: {minutes: 8}
eval: {every: 200}
