// Inputs for the GEMMs that have a scale for each block of k.
#pragma once

#include "checks.h"

// Draws scales of 1, 2 and 4, and multiplies the reference's operand by them.
template <class Scale, class Layout>
std::vector<Scale> apply_scales(std::vector<int>& operand, int k, Layout layout) {
  std::vector<int> scales = random_integers(cosize(layout), 0, 2);
  for (int& scale : scales) scale = 1 << scale;
  for (int i = 0; i < int(operand.size()); ++i) operand[i] *= scales[layout(i / k, i % k, 0)];
  return converted<Scale>(scales);
}
