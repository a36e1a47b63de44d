// The part of Recorder that finds it a block, and keeps that block's tables up to date. Private
// methods expect the caller to hold the lock.
#include <algorithm>
#include <exception>
#include <new>
#include <utility>

#include "recorder/recorder.h"
#include "recorder/text.h"

namespace opscope {
namespace {

// A session that keeps finding new operators must not keep taking memory.
constexpr size_t kMaxBlocks = 8;
constexpr uint64_t kMinInputBytes = 4096, kInputBytesPerOperator = 16;

const char* text_of(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) ? "there is not enough memory" : error.what();
}

}  // namespace

void Recorder::store_in(std::unique_ptr<Storage> storage, const Description& description) noexcept {
  edit_table([&] {
    description_ = description;
    storage_ = std::move(storage);
    // Fixed now. Some runtimes add their operators at the first run, and a child that is forked
    // after that must still find the blocks that its parent would find.
    graph_ = operators_.hash() ^ hash_of(description.graph_variant);
    claim_block();
  });
}

void Recorder::set_description(const Description& description) noexcept {
  edit_table([&] {
    description_ = description;
    if (writer_ && writer_->lease()) description_.write_to(writer_->block(), sample_every_);
  });
}

void Recorder::check_storage() noexcept {
  edit_table([&] {
    if (!writer_ || !writer_->lease() || has_told_of_storage_) return;
    const std::string problem = writer_->lease()->problem();
    has_told_of_storage_ = !problem.empty();
    if (has_told_of_storage_) tell(News::kNotStored, problem);
  });
}

template <class Edit>
void Recorder::edit_table(Edit edit) noexcept {
  std::lock_guard lock(mutex_);
  try {
    edit();
  } catch (const std::exception& error) {
    note_fault_locked(text_of(error));
  }
}

OperatorId Recorder::add_operator(const OperatorDescription& description) noexcept {
  OperatorId op = kNoOperator;
  edit_table([&] {
    const uint64_t size = operators_.size();
    op = operators_.add(description);
    if (op < size || !writer_ || operators_.write(writer_->block(), op) || grow()) return;
    operators_.remove_last();
    op = kNoOperator;
    note_fault_locked("the operator table is full");
  });
  return op;
}

void Recorder::first_seen(OperatorId op, const std::vector<TensorDescription>& inputs,
                          const std::vector<Attribute>& attributes) noexcept {
  if (op == kNoOperator) return;
  edit_table([&] {
    operators_.first_seen(op, inputs, attributes);
    write_operator(op);
  });
}

void Recorder::first_ended(OperatorId op, const std::vector<TensorDescription>& outputs) noexcept {
  if (op == kNoOperator) return;
  edit_table([&] {
    operators_.first_ended(op, outputs);
    write_operator(op);
  });
}

void Recorder::write_operator(OperatorId op) {
  if (!writer_ || operators_.write(writer_->block(), op) || grow()) return;
  note_fault_locked("the operators' names do not fit in the table");
}

uint64_t Recorder::input_number(const std::string& name) noexcept {
  uint64_t number = kAbsent;
  edit_table([&] {
    number = operators_.input_number(name);
    if (!writer_ || operators_.write_input_names(writer_->block()) || grow()) return;
    note_fault_locked("the inputs' names do not fit in the table");
  });
  return number;
}

void Recorder::expect(const ModelSize& model) noexcept {
  std::lock_guard lock(mutex_);
  expected_ = model;
}

// Moves to a block with room for the table and more. If that fails, the block stays as it is.
bool Recorder::grow() noexcept try {
  if (writers_.size() >= kMaxBlocks) return false;
  ModelSize& model = needs_.model;
  const ModelSize more = expected_.value_or(
      ModelSize{model.operators, model.text_bytes, 1, 2 * model.most_events, false});
  expected_.reset();
  if (operators_.size() > model.operators) {
    model.operators = operators_.size() + more.operators;
    model.least_events = std::min(model.least_events, more.least_events);
    model.most_events = std::max(model.most_events, more.most_events);
    model.has_loops |= more.has_loops;
  }
  model.text_bytes = operators_.text_bytes() + more.text_bytes;
  ++graph_;
  if (!claim_block()) make_private_block();
  return true;
} catch (const std::exception&) {
  return false;
}

// For the child of a fork, and for a session that has lost its block.
bool Recorder::find_block() noexcept try {
  if (is_lost_) return false;
  if (writers_.size() >= kMaxBlocks) {
    storage_.reset();
    tell(News::kNotStored, "other processes keep taking its file");
  }
  if (!claim_block()) make_private_block();
  return true;
} catch (const std::exception&) {
  note_fault_locked("there was not enough memory to go on recording");
  is_lost_ = true;
  writer_ = nullptr;
  return false;
}

Needs Recorder::needs(bool is_in_file) const {
  Needs needs = needs_;
  needs.model.operators = std::max(needs.model.operators, operators_.size());
  needs.model.text_bytes = std::max(needs.model.text_bytes, operators_.text_bytes());
  needs.input_bytes = 2 * operators_.input_bytes() + kMinInputBytes +
                      kInputBytesPerOperator * needs.model.operators;
  needs.about_bytes = is_in_file ? description_.bytes_needed() : 0;
  needs.is_in_file = is_in_file;
  return needs;
}

// Returns false if the session has no storage, or if that has no block for it.
bool Recorder::claim_block() {
  if (!storage_) return false;
  std::string key = description_.common_json();
  for (const uint64_t part : {graph_, needs_.model.operators, needs_.buffer_events, sample_every_,
                              needs_.slow_runs, kBlockVersion}) {
    key += ' ' + std::to_string(part);
  }
  bool has_moved = false;
  try {
    storage_->claim({description_.name, hash_of(key), needs(true),
                     [&](const Block& block) { return operators_.can_adopt(block); },
                     [&](std::unique_ptr<Block> block, std::unique_ptr<Lease> lease) {
                       move_in(std::move(block), std::move(lease));
                       has_moved = true;
                     }});
  } catch (const std::exception& error) {
    if (!std::exchange(has_told_of_storage_, true)) tell(News::kNotStored, text_of(error));
  }
  return has_moved;
}

void Recorder::make_private_block() {
  const std::optional<BlockSizes> sizes = sizes_within(needs(false), address_space_room());
  if (!sizes) throw std::bad_alloc();
  move_in(Block::create(*sizes), nullptr);
}

void Recorder::move_in(std::unique_ptr<Block> block, std::unique_ptr<Lease> lease) {
  std::string cut = describe_cut(needs(lease != nullptr), block->sizes);
  if (!cut.empty()) {
    const bool is_folders = lease && address_space_room().share >= 2 * block->size();
    cut = std::string("for lack of room in the ") + (is_folders ? "folder, " : "address space, ") +
          cut;
  }
  writers_.reserve(writers_.size() + 1);
  auto writer =
      std::make_shared<Writer>(std::move(block), std::move(lease), session_, timing_slows_runs_);
  const Block& taken = writer->block();
  if (writer->lease()) description_.write_to(taken, sample_every_);
  operators_.adopt(taken);
  if (!operators_.write_all(taken)) throw std::bad_alloc();
  described_.write_to(taken);
  taken.set_cut(cut);
  if (fault()) taken.set_fault(fault_);

  writer_ = writer.get();
  writers_.push_back(std::move(writer));
  block_.store(&taken, std::memory_order_release);
  drop_unused_blocks();
}

// A run in flight may still write to the block in which it began.
void Recorder::drop_unused_blocks() noexcept {
  has_moved_ = !in_flight_.empty();
  if (has_moved_) return;
  const auto is_unused = [&](const auto& each) {
    return each.get() != writer_ && !each->own_runs();
  };
  writers_.erase(std::remove_if(writers_.begin(), writers_.end(), is_unused), writers_.end());
}

std::vector<Recorder::Part> Recorder::parts() {
  std::lock_guard lock(mutex_);
  std::vector<Part> parts;
  for (const auto& writer : writers_) parts.push_back({writer, writer->own_runs()});
  if (parts.empty()) {
    auto block = Block::create(*sizes_within(needs(false), {0, kAbsent}));
    operators_.adopt(*block);
    operators_.write_all(*block);
    parts.push_back({std::make_shared<Writer>(std::move(block), nullptr, session_, false), 0});
  }
  return parts;
}

void Recorder::describe(std::map<std::string, std::vector<int64_t>>& columns,
                        std::map<std::string, std::string>& texts) {
  std::lock_guard lock(mutex_);
  operators_.describe(columns, texts["text"]);
  described_.describe(columns, texts["described.text"]);
  columns["counters.first_run_ns"] = {static_cast<int64_t>(first_run_ns_)};
}

uint64_t Recorder::block_bytes() {
  std::lock_guard lock(mutex_);
  return writer_ ? writer_->block().size() : 0;
}

}  // namespace opscope
