#include "recorder/run.h"

#include <algorithm>
#include <new>
#include <utility>

#include "recorder/text.h"

namespace opscope {

Run::Overflow::Overflow(const Block& block)
    : series_count(block.series.totals.size),
      totals(series_count * sizeof(Totals)),
      low(block.histograms.low.size),
      owners(block.histograms.owners.size * sizeof(Cell32)),
      carries(block.histograms.carries.size * sizeof(Cell32)),
      statistics(reinterpret_cast<Totals*>(totals.data()),
                 {reinterpret_cast<ByteCell*>(low.data()), reinterpret_cast<Cell32*>(owners.data()),
                  reinterpret_cast<Cell32*>(carries.data()), block.histograms.chunks_per_series}) {}

void Run::set_tag(std::string_view tag) noexcept try {
  tag_ = truncate_utf8(tag, kTagBytes);
} catch (const std::bad_alloc&) {
  lost_details_ = true;
}

void Run::set_error(std::string_view error) noexcept try {
  failed_ = true;
  // Readers recognise a failed run by its non-empty error text. This default is short enough to
  // need no allocation.
  error_ = "failed";
  if (!error.empty()) error_ = truncate_utf8(error, kErrorBytes);
} catch (const std::bad_alloc&) {
  lost_details_ = true;
}

void Run::add_input(uint64_t number, const intptr_t* shape, size_t rank) noexcept try {
  size_.add(number, shape, rank);
  const size_t words = shapes_.size() + 2 + rank;
  if (words > kShapeWords) return;
  shapes_.reserve(words);  // Allocate first, so that a failure cannot leave half of a shape.
  shapes_.push_back(number);
  shapes_.push_back(rank);
  for (size_t axis = 0; axis < rank; ++axis) shapes_.push_back(shape[axis]);
} catch (const std::bad_alloc&) {
  lost_details_ = true;
}

void Run::add_call(OperatorId op, const std::vector<TensorDescription>& tensors) noexcept try {
  if (wants_call(op)) calls_->add(op, tensors);
} catch (const std::bad_alloc&) {
  forgo_description();
}

void Run::note_arena(uint64_t bytes) noexcept {
  if (arena_bytes_ == kAbsent || (bytes != kAbsent && bytes > arena_bytes_)) arena_bytes_ = bytes;
}

[[gnu::cold]] void Run::begin_description() noexcept try {
  arena_bytes_ = kAbsent;
  if (describing_ == Describing::kCalls) calls_ = std::make_unique<CallLog>(shapes_);
} catch (const std::bad_alloc&) {
  // The run is not described.
}

void Run::start() noexcept {
  if (timed_) describing_ = described_.wanted(size_);
  if (is_described()) begin_description();
  const uint64_t usual_ns = usual_.ns(size_);
  if (flight_) describe_flight(usual_ns);
  start_.set(watch_.start(usual_ns, serial_, follows_outlier_, wants_summary_));
  if (!flight_) return;
  flight_.record->start.set(start_.get());
  flight_.record->is_active.publish(kActive);  // Releases the flight's other fields.
}

ThreadUse Run::use_until(Ticks end) const noexcept {
  // This thread's CPU time means nothing for a run whose work was done on other threads.
  if (key_ || thread_ != native_thread_id()) return {};
  return watch_.finish(start_.get(), end);
}

void Run::take_flight(Flight flight) noexcept {
  flight_ = flight;
  first_ = next_ = flight.events.items;
  limit_ = first_ + flight.events.size;
  flight.record->thread.set(thread_);
  flight.record->id.set(kAbsent);
  flight.record->reached.set(kAbsent);
  reached_ = &flight.record->reached;
}

void Run::describe_flight(uint64_t usual_ns) noexcept {
  const uint64_t tag_words = words_for(tag_.size());
  const uint64_t trace_words = trace_id_words(trace_flag());
  const uint64_t shape_words =
      tag_words + shapes_.size() + trace_words <= kFlightDetailWords ? shapes_.size() : 0;
  tag_.copy(reinterpret_cast<char*>(flight_.details), tag_.size());
  std::copy_n(shapes_.data(), shape_words, flight_.details + tag_words);
  std::copy_n(trace_id_.data(), trace_words, flight_.details + tag_words + shape_words);
  flight_.record->flags.set(trace_flag());
  flight_.record->tag_bytes.set(tag_.size());
  flight_.record->shape_words.set(shape_words);
  flight_.record->usual_ns.set(usual_ns);
}

// Called in the child of a fork for each run that was in flight. The run must stop writing to its
// flight, because the child does not keep the parent's block.
void Run::detach_after_fork() noexcept {
  first_ = next_ = limit_ = nullptr;
  lost_events_ = true;
  flight_ = {};
  reached_ = &dummy_reached_;
}

bool Run::make_room() noexcept {
  if (!lost_events_ && (grow() || spill())) return true;
  lost_events_ = true;
  return false;
}

// Moves the events to a larger scratch on the heap, and returns false if it cannot. The size limit
// is the sum of three parts: as many events as the ring holds, one event per operator for the
// outermost events that `spill` keeps, and one more event per operator as free space.
bool Run::grow() noexcept {
  const uint64_t size = event_count();
  const uint64_t most = block().ring.events.size + 2 * block().operators.size;
  if (size >= most) return false;
  std::unique_ptr<Event[]> outgrown;
  if (own_capacity_ <= size) {
    const uint64_t larger = std::min(std::max(2 * size, block().operators.size), most);
    std::unique_ptr<Event[]> events(new (std::nothrow) Event[larger]);
    if (!events) return false;
    outgrown = std::exchange(own_events_, std::move(events));
    own_capacity_ = larger;
  }
  next_ = std::copy_n(first_, size, own_events_.get());
  first_ = own_events_.get();
  limit_ = first_ + own_capacity_;
  return true;
}

// Frees room in the scratch. The events beyond the ring's capacity are added to `overflow_` and
// then dropped. Events of outermost operators are kept: a Loop's event comes after the events of
// all its iterations, and the run would be meaningless without it.
bool Run::spill() noexcept try {
  const Block& current = block();
  if (event_count() <= current.ring.events.size) return false;
  if (!overflow_) overflow_ = std::make_unique<Overflow>(current);
  // The table of operators has grown during this run.
  if (overflow_->series_count != current.series.totals.size) return false;
  Event* const first = first_ + current.ring.events.size;
  Event* kept = first;
  for (const Event* event = first; event != next_; ++event) {
    if (current.is_outermost(event->op) && uint64_t(kept - first) < current.operators.size) {
      *kept++ = *event;
    } else {
      overflow_->statistics.add(series_of(event->op), span_of(*event).duration_ns);
    }
  }
  next_ = kept;
  return next_ != limit_;
} catch (const std::bad_alloc&) {
  return false;
}

void Run::reset() noexcept {
  first_ = next_ = own_events_.get();
  limit_ = first_ + own_capacity_;
  flight_ = {};
  reached_ = &dummy_reached_;
  size_ = {};
  watch_ = {};
  overflow_.reset();
  if (is_described()) calls_.reset();
  describing_ = Describing::kNothing;
  enclosing = kNoOperator;
  key_.reset();
  failed_ = is_strided_ = lost_events_ = lost_details_ = shares_key_ = false;
  is_launch_only_ = is_replayed_ = is_traced_ = wants_summary_ = false;
  tag_.clear();
  error_.clear();
  shapes_.clear();
}

}  // namespace opscope
