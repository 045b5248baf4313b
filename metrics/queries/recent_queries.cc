#include "metrics/queries/recent_queries.h"

#include <algorithm>
#include <cmath>

#include "metrics/archive.h"
#include "metrics/query_kinds.h"

namespace recmeter {

// A read passes over the blocks, and scores half of one again.
RecentQueries::RecentQueries(std::span<const Accumulator> accumulators, int64_t window_rows)
    : accumulators_(accumulators), block_rows_(static_cast<int64_t>(std::sqrt(window_rows)) / 2 + 1) {
  static_assert(kMaxWindowRows < int64_t{UINT16_MAX} * UINT16_MAX, "An entry can number the rows of its block");
}

int64_t RecentQueries::MostQueryBytes(TaskKind kind, size_t accumulators) {
  const size_t values = accumulators * sizeof(double);
  return static_cast<int64_t>(sizeof(Entry) + (kind == kRankKind ? std::min(sizeof(Item), values) : values));
}

void RecentQueries::Add(int64_t row, const Query& query, std::span<const Sums> terms) {
  if (row < first_row_) return;
  const int64_t index = row / block_rows_ - first_row_ / block_rows_;
  while (std::ssize(blocks_) <= index) AddBlock();
  Block& block = blocks_[index];
  bytes_ -= block.Bytes();
  AddTerms(terms, block.sums);
  const std::span<const Relevant> items = query.items();
  const auto is_exact = [](const Relevant& item) {
    return item.higher == static_cast<float>(item.higher) && item.tied == static_cast<float>(item.tied);
  };
  const bool keeps_items =
      items.size() * sizeof(Item) <= terms.size() * sizeof(double) && std::ranges::all_of(items, is_exact);
  block.entries.push_back({.row = static_cast<uint16_t>(row % block_rows_),
                           .items = keeps_items ? static_cast<uint16_t>(items.size()) : kHasValues,
                           .weight = query.weight()});
  if (keeps_items) {
    for (const auto& [higher, tied, relevance] : items) {
      block.items.push_back({static_cast<float>(higher), static_cast<float>(tied), static_cast<float>(relevance)});
    }
  } else {
    for (const Sums& sums : terms) block.values.push_back(sums.term[0]);
  }
  bytes_ += block.Bytes();
}

void RecentQueries::AddBlock() {
  if (!blocks_.empty()) {
    Block& full = blocks_.back();
    bytes_ -= full.Bytes();
    full = Block(full);  // A copy has no room to spare.
    bytes_ += full.Bytes();
  }
  bytes_ += blocks_.emplace_back(Block{.sums = std::vector<Sums>(accumulators_.size())}).Bytes();
}

void RecentQueries::AdvanceTo(int64_t first_row) {
  if (first_row <= first_row_) return;
  for (int64_t gone = first_row / block_rows_ - first_row_ / block_rows_; gone > 0 && !blocks_.empty(); --gone) {
    bytes_ -= blocks_.front().Bytes();
    blocks_.pop_front();
  }
  first_row_ = first_row;
}

std::vector<Sums> RecentQueries::Sum() const {
  if (blocks_.empty()) return std::vector<Sums>(accumulators_.size());
  std::vector<Sums> sums = first_row_ % block_rows_ == 0 ? blocks_.front().sums : SumRest();
  for (auto block = blocks_.begin() + 1; block != blocks_.end(); ++block) AddTerms(block->sums, sums);
  return sums;
}

std::vector<Sums> RecentQueries::SumRest() const {
  const Block& block = blocks_.front();
  auto item = block.items.begin();
  auto value = block.values.begin();
  std::vector<Sums> sums(accumulators_.size());
  std::vector<Sums> terms(accumulators_.size());
  std::vector<Relevant> items;
  Query query;
  for (const Entry& entry : block.entries) {
    const bool has_left = entry.row < first_row_ % block_rows_;
    if (entry.items == kHasValues) {
      for (size_t i = 0; i < terms.size(); ++i) {
        terms[i] = {{*value++, accumulators_[i].recipe == kQueryCount ? 0.0 : entry.weight}};
      }
    } else {
      items.clear();
      for (; items.size() < entry.items; ++item) items.push_back({item->higher, item->tied, item->relevance});
      if (has_left) continue;
      query.Assign(items, entry.weight);
      query.WriteTerms(accumulators_, terms);
    }
    if (!has_left) AddTerms(terms, sums);
  }
  return sums;
}

void RecentQueries::Transfer(Archive& archive) {
  archive.Value(first_row_);
  archive.Size(blocks_);
  bytes_ = 0;
  for (Block& block : blocks_) {
    archive.Vector(block.sums);
    archive.Vector(block.entries);
    archive.Vector(block.items);
    archive.Vector(block.values);
    bytes_ += block.Bytes();
  }
}

int64_t RecentQueries::Block::Bytes() const {
  return static_cast<int64_t>(sizeof(Block) + sums.capacity() * sizeof(Sums) + entries.capacity() * sizeof(Entry) +
                              items.capacity() * sizeof(Item) + values.capacity() * sizeof(double));
}

}  // namespace recmeter
