/* Screens a patient for diabetes with a decision tree. It has a fault for the questions to find. */
#include "tree.h"

typedef enum { LOW_RISK, HIGH_RISK } Risk;

static Risk walk(int at, const double *features) {
  const Node *node = &TREE[at];
  if (node->left < 0) return node->high_risk ? HIGH_RISK : LOW_RISK;
  if (features[node->feature] <= node->threshold) return walk(node->left, features);
  return walk(node->right, features);
}

Risk classify(int pregnancies, double glucose, double blood_pressure, double skin, double insulin,
              double height, double weight, double pedigree, int age) {
  double bmi = weight / (height * height);
  double features[] = {pregnancies, glucose, blood_pressure, skin, insulin, bmi, pedigree, age};
  return walk(0, features);
}
