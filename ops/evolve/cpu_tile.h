// One step of one tile on the CPU. Each value of the program is computed in turn, row by row, over
// the tile and as far around it as later values look. Tiles are small, so those rows stay in cache.
// A shift, and a read that stays within its tensor, only point at rows that exist.
#pragma once

#include "ops/evolve/cpu_rows.h"
#include "ops/evolve/problem.h"

namespace cudacourse::ops {

using Position = std::array<int64_t, kernels::evolve::kAxes>;

// What all tiles of a call share.
struct TilePlan {
  TilePlan(const kernels::evolve::Program& program, const kernels::evolve::Sizes& sizes);

  Position domain{};
  Position tile{};
  std::vector<kernels::evolve::Reach> reaches;  // these three by node
  std::vector<RowLoop> loops;
  std::vector<size_t> places;  // of its rows in a thread's workspace, which later values reuse
  size_t workspace_bytes = 0;
};

// What a step reads and writes, by array.
struct StepTensors {
  const Evolution& evolution;
  std::vector<Tensor> next;          // of the states
  std::vector<SortedPoints> points;  // with row-major keys
  int64_t step = 0;
};

class TileWorker {
 public:
  TileWorker(const TilePlan& plan, const StepTensors& tensors);

  void run(int64_t batch, const Position& origin);

 private:
  struct Box {  // of positions, from the tile's origin
    Position begin, end;
    int64_t width() const { return end.back() - begin.back(); }
  };

  struct Rows {
    char* at(int64_t z, int64_t y, int64_t x) const {
      return data + (start + z * strides[0] + y * strides[1] + x * strides[2]);
    }
    char* data = nullptr;
    int64_t start = 0;  // these two in bytes
    Position strides{};
  };

  Rows rows_of(int array, int channel, const Tensor& tensor) const;
  void compute(int node, const Box& box);
  void read(int node, const Box& box);
  void fill(int node, const Box& box);
  void scatter(int node, const Box& box);
  void write(const kernels::evolve::Result& result);

  template <class Piece>
  void for_each_piece(const Box& box, kernels::evolve::AxisSet axes, const Position& begin,
                      const Position& end, const Piece& piece) const;
  template <class Point>
  void for_each_point(int points, const Box& box, const Point& point) const;

  const TilePlan& plan_;
  const StepTensors& tensors_;
  const kernels::evolve::Program& program_;
  c10::DataPtr workspace_;
  std::vector<Rows> rows_;  // by node
  int64_t batch_ = 0;
  Position origin_{};
  Position size_{};
};

}  // namespace cudacourse::ops
