#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <vector>

#include "recmeter/batch.h"

namespace recmeter::client {

// Online logistic regression on made-up impressions, whose clicks and likes depend on hidden traits of the user and
// the item. Each row is predicted before it is learned from, as in real training.
class SimulatedJob {
 public:
  static constexpr std::array<const char*, 2> kTasks = {"click", "like"};
  static constexpr const char* kSegmentBy[] = {"country", "device", "country*device"};

  SimulatedJob();

  // Trains on `rows` new impressions. The batch points into this object until the next call.
  // With `is_broken`, the predictions for Brazil take the item's term with the wrong sign.
  Batch Step(int64_t rows, bool is_broken);

 private:
  // A logit is the bias plus the user's term plus the item's.
  struct Model {
    float bias = 0;
    std::vector<float> users;
    std::vector<float> items;
  };

  std::mt19937_64 random_;
  std::array<Model, kTasks.size()> truth_;
  std::array<Model, kTasks.size()> learned_;
  std::vector<float> predictions_;  // [rows, tasks], as a model's last layer gives them.
  std::vector<uint8_t> labels_;     // The same.
  std::vector<int64_t> users_;
  std::vector<uint8_t> countries_;
  std::vector<uint8_t> devices_;
};

}  // namespace recmeter::client
