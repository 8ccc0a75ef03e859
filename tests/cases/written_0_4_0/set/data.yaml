train:
val: images/val
names:
  0: bouée
  1: ship
