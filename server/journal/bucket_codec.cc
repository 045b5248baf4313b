#include "server/journal/bucket_codec.h"

#include <bit>
#include <cmath>
#include <cstdint>

#include "server/journal/records.h"
#include "server/storage/format.h"

namespace recmeter::server {
namespace {

// Those of a bucket with many scores.
constexpr uint32_t kAllMarks = 0xffffff;
// In the place of twice a whole mass, it says that the mass follows as it is.
constexpr uint64_t kOtherMass = 1;

void PutVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

void PutMass(double mass, std::string& out) {
  if (!std::signbit(mass) && mass < 0x1p53 && std::floor(mass) == mass) {
    return PutVarint(2 * static_cast<uint64_t>(mass), out);
  }
  PutVarint(kOtherMass, out);
  PutLittleEndian(std::bit_cast<uint64_t>(mass), sizeof(mass), out);
}

// Past the end it gives zeros, and remembers that.
struct BucketReader {
  uint64_t Fixed(size_t bytes) {
    is_cut_short = is_cut_short || left.size() < bytes;
    const std::string_view taken = left.substr(0, bytes);
    left.remove_prefix(taken.size());
    return GetLittleEndian(taken);
  }

  uint64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = Fixed(1);
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) break;
    }
    return value;
  }

  double Double() { return std::bit_cast<double>(Fixed(sizeof(double))); }

  double Mass() {
    const uint64_t twice = Varint();
    return twice == kOtherMass ? Double() : static_cast<double>(twice >> 1);
  }

  std::string_view left;
  bool is_cut_short = false;
};

// `next` gets the reader and the number of the bucket before.
absl::StatusOr<std::vector<SavedBucket>> ReadBuckets(std::string_view bytes, const auto& next) {
  std::vector<SavedBucket> buckets;
  BucketReader in{bytes};
  while (!in.left.empty()) buckets.push_back(next(in, buckets.empty() ? 0 : buckets.back().bucket));
  if (in.is_cut_short) return MalformedRecord("a histogram ends inside a bucket");
  return buckets;
}

}  // namespace

std::string EncodeBuckets(const std::vector<SavedBucket>& buckets) {
  std::string out;
  uint32_t previous = 0;
  for (const SavedBucket& saved : buckets) {
    PutVarint(saved.bucket - previous, out);
    PutVarint(saved.marks ^ kAllMarks, out);
    PutMass(saved.positive, out);
    PutMass(saved.negative, out);
    previous = saved.bucket;
  }
  return out;
}

absl::StatusOr<std::vector<SavedBucket>> DecodeBuckets(std::string_view bytes) {
  return ReadBuckets(bytes, [](BucketReader& in, uint32_t previous) {
    return SavedBucket{static_cast<uint32_t>(previous + in.Varint()), static_cast<uint32_t>(in.Varint() ^ kAllMarks),
                       in.Mass(), in.Mass()};
  });
}

absl::StatusOr<std::vector<SavedBucket>> DecodeVersion1Buckets(std::string_view bytes) {
  return ReadBuckets(bytes, [](BucketReader& in, uint32_t /*previous*/) {
    return SavedBucket{static_cast<uint32_t>(in.Fixed(4)), static_cast<uint32_t>(in.Fixed(4)), in.Double(),
                       in.Double()};
  });
}

}  // namespace recmeter::server
