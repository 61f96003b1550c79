#include "work.hpp"

void shop::light(std::uint64_t steps) {
  keep_frame();
  multiply(steps);
}
