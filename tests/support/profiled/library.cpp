#include "work.hpp"

void shop::light(std::uint64_t steps) {
  multiply(steps);
  keep_frame();
}
