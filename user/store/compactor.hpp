// Keeps a history within its Retention: merges old Frames, and drops the oldest.
//
// A Frame's level is the number of tiers it has passed, so levels never rise with the id. A merged
// Frame takes the id of its last part. The newest Frame is never touched.
#pragma once

#include <cstdint>
#include <vector>

#include "store/database.hpp"
#include "store/frame_codec.hpp"
#include "store/retention.hpp"

namespace bpfpmu::store {

// Mirrors the file, so it must be made anew after a transaction fails.
class Compactor {
 public:
  Compactor(Database& database, FrameCodec& codec, Retention retention);

  // To be called after each new Frame, in its transaction. Does a bounded amount of work.
  void tidy(std::int64_t newest_id, std::int64_t clock_ns, std::size_t new_bytes);

 private:
  bool step();
  bool merge_oldest(std::size_t level);
  bool drop_oldest();
  [[nodiscard]] std::int64_t pages(std::string_view pragma) const;

  Database* database_;
  FrameCodec* codec_;
  Retention retention_;
  std::int64_t max_pages_;
  std::vector<std::int64_t> bytes_;  // of the Frames at each level
  std::int64_t newest_id_ = 0;
  std::int64_t clock_ns_ = 0;
};

}  // namespace bpfpmu::store
