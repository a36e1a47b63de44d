#include "tflite/attribution.h"

#include <algorithm>
#include <deque>
#include <string>
#include <unordered_set>

#include "tflite/operator_kinds.h"

namespace opscope::tflite {
namespace {

// Limits the temporary memory of an Alignment, which takes two bytes per (operator, node) pair.
constexpr size_t kMaxPairs = 1 << 24;

// Maps each of XNNPACK's values to the nodes that write it, in order. Only a variable has more than
// one writer.
std::unordered_map<uint32_t, std::deque<int>> writers_of_values(
    const Graph& graph, const std::vector<int>& nodes,
    const std::unordered_map<int, uint32_t>* value_of) {
  std::unordered_map<uint32_t, std::deque<int>> writers;
  const auto note = [&](int tensor, int node) {
    if (!value_of) {
      writers[tensor].push_back(node);
    } else if (const auto value = value_of->find(tensor); value != value_of->end()) {
      writers[value->second].push_back(node);
    }
  };
  for (const int index : nodes) {
    const Node& node = *graph.entry(index).node;
    const std::string type = graph.type_of(index);
    // XNNPACK uses a variable's handle as the variable itself, so an assignment writes its first
    // input.
    if (type == "ASSIGN_VARIABLE" && node.inputs->size) note(*node.inputs->begin(), index);
    if (type == "VAR_HANDLE") continue;
    for (const int tensor : *node.outputs) note(tensor, index);
  }
  return writers;
}

// Adds to `group` the unclaimed nodes that produce its inputs, directly or indirectly. Those nodes
// have no operator of their own, so XNNPACK must have fused them into this group.
void claim_producers(const Graph& graph, const std::unordered_map<int, int>& producer_of,
                     std::unordered_set<int>& claimed, std::vector<int>& group) {
  for (size_t next = 0; next < group.size(); ++next) {
    for (const int tensor : *graph.entry(group[next]).node->inputs) {
      const auto producer = producer_of.find(tensor);
      if (producer != producer_of.end() && claimed.insert(producer->second).second) {
        group.push_back(producer->second);
      }
    }
  }
}

void put_main_first(const Graph& graph, std::vector<int>& group) {
  std::sort(group.begin(), group.end());
  const auto main = std::max_element(group.begin(), group.end(), [&](int a, int b) {
    return weight_of(graph.type_of(a)) < weight_of(graph.type_of(b));
  });
  if (main != group.end()) std::rotate(group.begin(), main, main + 1);
}

// Pairs reports with nodes by a weighted longest common subsequence. A node that XNNPACK seldom
// fuses into another node has twice the weight.
class Alignment {
 public:
  Alignment(const Graph& graph, const std::vector<int>& nodes, const std::vector<Report>& reports)
      : width_(nodes.size() + 1), scores_((reports.size() + 1) * width_) {
    for (const Report& report : reports) {
      const auto [row, is_new] = gains_by_name_.try_emplace(report.name);
      for (size_t n = 0; is_new && n < nodes.size(); ++n) {
        const std::string type = graph.type_of(nodes[n]);
        row->second.push_back(can_be(report.name, type) *
                              (1 + (weight_of(type) >= Weight::kSolid)));
      }
      gains_.push_back(row->second.data());
    }
    for (size_t r = reports.size(); r-- > 0;) {
      for (size_t n = nodes.size(); n-- > 0;) {
        scores_[r * width_ + n] = std::max({score(r + 1, n), score(r, n + 1), if_paired(r, n)});
      }
    }
  }

  // Returns each report's position among the nodes, or -1 for an unpaired report. There may be
  // several best pairings. `best(false)` returns the earliest and `best(true)` the latest, and
  // every other best pairing lies between those two.
  std::vector<int> best(bool passes_nodes_first) const {
    std::vector<int> positions(gains_.size(), -1);
    for (size_t r = 0, n = 0; score(r, n) > 0;) {
      const auto may_pass = [&](bool node) { return score(r + !node, n + node) == score(r, n); };
      if (may_pass(passes_nodes_first)) {
        ++(passes_nodes_first ? n : r);
      } else if (if_paired(r, n) == score(r, n)) {
        positions[r++] = n++;
      } else {
        ++(passes_nodes_first ? r : n);
      }
    }
    return positions;
  }

 private:
  // The best possible score from report `r` and node `n` onwards.
  int score(size_t r, size_t n) const { return scores_[r * width_ + n]; }
  int if_paired(size_t r, size_t n) const {
    return gains_[r][n] ? gains_[r][n] + score(r + 1, n + 1) : 0;
  }

  size_t width_;
  std::vector<uint16_t> scores_;
  std::unordered_map<std::string, std::vector<uint8_t>> gains_by_name_;
  std::vector<const uint8_t*> gains_;  // For each report, the score of pairing it with each node.
};

}  // namespace

Attribution attribute_by_values(const Graph& graph, const std::vector<int>& nodes,
                                const std::vector<DataFlow>& operators,
                                const std::unordered_map<int, uint32_t>* value_of) {
  std::unordered_map<int, int> producer_of;
  for (const int index : nodes) {
    for (const int tensor : *graph.entry(index).node->outputs) producer_of[tensor] = index;
  }

  // An operator that writes one of the model's tensors belongs to the node that produces that
  // tensor.
  auto writers = writers_of_values(graph, nodes, value_of);
  std::vector<int> owners(operators.size(), -1);
  for (size_t i = 0; i < operators.size(); ++i) {
    for (const uint32_t value : operators[i].outputs) {
      const auto found = writers.find(value);
      if (found == writers.end()) continue;
      owners[i] = found->second.front();
      if (found->second.size() > 1) found->second.pop_front();
    }
  }
  // Any other operator was added by XNNPACK. It belongs to the same node as the first operator that
  // reads its output.
  std::unordered_map<uint32_t, int> first_reader_of;
  for (size_t i = operators.size(); i-- > 0;) {
    for (const uint32_t value : operators[i].outputs) {
      if (owners[i] < 0 && first_reader_of.count(value)) owners[i] = first_reader_of[value];
    }
    for (const uint32_t value : operators[i].inputs) first_reader_of[value] = owners[i];
  }

  std::unordered_set<int> claimed(owners.begin(), owners.end());
  std::unordered_map<int, std::vector<int>> groups{{-1, {}}};
  Attribution attribution;
  for (const int owner : owners) {
    const auto [entry, is_new] = groups.try_emplace(owner, 1, owner);
    if (is_new) {
      claim_producers(graph, producer_of, claimed, entry->second);
      put_main_first(graph, entry->second);
    }
    attribution.push_back(entry->second);
  }
  return attribution;
}

void drop_contradictions(const Graph& graph, const std::vector<Report>& reports,
                         Attribution& attribution) {
  for (size_t i = 0; i < attribution.size(); ++i) {
    std::vector<int>& sources = attribution[i];
    if (!sources.empty() && is_heavy(reports[i].name) &&
        weight_of(graph.type_of(sources.front())) < Weight::kSolid) {
      sources.clear();
    }
  }
}

Attribution attribute_by_order(const Graph& graph, const std::vector<int>& nodes,
                               const std::vector<Report>& reports) {
  Attribution attribution(reports.size());
  if (reports.size() * nodes.size() > kMaxPairs) return attribution;
  const Alignment alignment(graph, nodes, reports);
  const std::vector<int> earliest = alignment.best(false), latest = alignment.best(true);
  for (size_t i = 0; i < reports.size(); ++i) {
    if (earliest[i] >= 0 && earliest[i] == latest[i]) attribution[i] = {nodes[earliest[i]]};
  }
  return attribution;
}

}  // namespace opscope::tflite
