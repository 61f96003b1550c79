// A Frame's rows, cells and health as compressed columns, with no loss. Names are stored apart, and
// stand here as numbers above 0.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "model/frame.hpp"

namespace bpfpmu::store {

struct NameNumbers {
  std::function<std::int64_t(const CgroupRef&)> cgroup;
  std::function<std::int64_t(const TaskRef&)> task;
};

struct NamesByNumber {
  std::function<CgroupRef(std::int64_t)> cgroup;
  std::function<TaskRef(std::int64_t)> task;
};

// Throws Damage unless the Frame can be read with this Schema.
void check_fit(const Frame& frame, const Schema& schema);

// Keeps zstd's working memory from one Frame to the next.
class FrameCodec {
 public:
  FrameCodec();
  FrameCodec(const FrameCodec&) = delete;
  FrameCodec& operator=(const FrameCodec&) = delete;
  ~FrameCodec();

  std::string pack(const Frame& frame, const NameNumbers& numbers);
  // All but the Frame's times. Throws Damage.
  Frame unpack(std::string_view packed, const NamesByNumber& names);

 private:
  struct Contexts;
  std::unique_ptr<Contexts> contexts_;
};

}  // namespace bpfpmu::store
