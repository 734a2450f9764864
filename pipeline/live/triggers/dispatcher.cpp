#include "pipeline/live/triggers/dispatcher.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "pipeline/base/text/text.hpp"
#include "pipeline/live/triggers/delivery_queue.hpp"
#include "pipeline/live/triggers/json.hpp"
#include "pipeline/results/export/voevent.hpp"
#include "pipeline/results/sources/dm_match.hpp"

namespace hd {
namespace {

enum class Form : std::uint8_t { json, voevent, coincidencer };

constexpr std::size_t record_queue = 1 << 15;
constexpr double record_expiry_s = 3600;
constexpr double record_flush_s = 2;

/// Whether a name ends as HOST:PORT does, and so was hardly meant for a file.
bool ends_in_port(std::string_view name) {
    const std::size_t colon = name.rfind(':');
    return colon < name.size() && name.find('/') == std::string_view::npos &&
           std::ranges::all_of(name.substr(colon + 1), input::is_digit);
}

std::pair<Form, std::unique_ptr<Link>> open_receiver(const std::string& name) {
    std::string rest;
    const auto is = [&](std::string_view scheme) {
        rest = name.substr(std::min(scheme.size(), name.size()));
        return !rest.empty() && input::lower_case(name).starts_with(scheme);
    };
    const auto address = [&] { return parse_address(name, rest); };
    if (is("udp://")) return {Form::json, udp_link(address())};
    if (is("tcp://")) return {Form::json, tcp_link(address(), TcpStyle::stream)};
    if (is("coincidencer://")) return {Form::coincidencer, tcp_link(address(), TcpStyle::one_shot)};
    if (is("voevent://")) return {Form::voevent, tcp_link(address(), TcpStyle::voevent)};
    if (is("file://") || is("file:")) return {Form::json, json_file_link(rest)};
    if (name.empty() || name == "-" || name.find("://") != std::string::npos || ends_in_port(name)) {
        throw ConfigError(fmt::format(
            "'{}' is not a receiver of triggers. Give a FILE, udp://HOST:PORT, tcp://HOST:PORT, voevent:FOLDER, "
            "voevent://HOST:PORT or coincidencer://HOST:PORT.",
            name));
    }
    if (is("voevent:")) return {Form::voevent, folder_link(rest, ".xml")};
    return {Form::json, json_file_link(name)};
}

void check_order(std::string_view what, double low, double high) {
    if (low <= high && high >= 0) return;
    throw ConfigError(fmt::format("No trigger has a {} from {} to {}. Widen the limits.", what, low, high));
}

void check(const TriggerOptions& options) {
    const TriggerRules& rules = options.rules;
    check_order("DM", rules.dm_min, rules.dm_max);
    check_order("width", rules.width_min, rules.width_max);
    if (rules.per_minute < 0) {
        throw ConfigError(
            fmt::format("The rate of triggers is {}. Give a count, or 0 for no limit.", rules.per_minute));
    }
    if (!(options.expiry_s >= 0 && options.expiry_s <= 1e6)) {
        throw ConfigError(fmt::format("Triggers expire after {} s. Give a time from 0 to 1e6.", options.expiry_s));
    }
    validate(options.voevent);
}

bool obeys(const TriggerRules& rules, const Candidate& c) {
    const auto single = [](double limit) { return static_cast<float>(limit); };
    return c.snr >= single(rules.snr_min) && c.dm >= rules.dm_min && c.dm <= rules.dm_max &&
           c.width_s >= single(rules.width_min) && c.width_s <= single(rules.width_max);
}

std::string voevent_of(const Candidate& candidate, const Header& header, VoeventOptions options, bool rehearsal) {
    if (rehearsal) options.role = "test";
    return format_voevent(candidate, header, options);
}

}  // namespace

struct Dispatcher::Route {
    Form form;
    std::unique_ptr<DeliveryQueue> queue;
};

Dispatcher::Dispatcher(TriggerOptions options) : options_(std::move(options)) {
    check(options_);
    record_ = std::make_unique<DeliveryQueue>(options_.undelivered.string(), file_link(options_.undelivered, false),
                                              record_queue, record_expiry_s, [](const Message&, const std::string&) {});
    for (auto name = options_.receivers.begin(); name != options_.receivers.end(); ++name) {
        if (std::find(options_.receivers.begin(), name, *name) == name) add_route(*name);
    }
}

Dispatcher::~Dispatcher() { finish(); }

void Dispatcher::add_route(const std::string& name) {
    auto [form, link] = open_receiver(name);
    DeliveryQueue::Loss loss = [this, name](const Message& message, const std::string& reason) {
        for (const std::string& trigger : message.triggers) record(trigger, name, reason);
    };
    routes_.push_back({form, std::make_unique<DeliveryQueue>(name, std::move(link), options_.queue, options_.expiry_s,
                                                             std::move(loss))});
    has_coincidencer_ = has_coincidencer_ || form == Form::coincidencer;
}

void Dispatcher::record(const std::string& trigger, const std::string& receiver, const std::string& reason) {
    record_->post({.body = undelivered_json(trigger, receiver, reason) + "\n", .triggers = {""}});
}

void Dispatcher::post_block(const Message& message) {
    for (const Route& route : routes_) {
        if (route.form == Form::coincidencer) route.queue->post(message);
    }
}

TriggerCounts Dispatcher::counts() const {
    TriggerCounts counts;
    for (const Route& route : routes_) counts.receivers.push_back(route.queue->counts());
    // Read last, so that it includes all that the receivers have counted.
    counts.passed = passed_;
    counts.filtered = filtered_;
    counts.limited = limited_;
    counts.unrecorded = record_->counts().undelivered;
    for (auto& receiver : counts.receivers)
        receiver.waiting = counts.passed - receiver.delivered - receiver.undelivered;
    return counts;
}

void Dispatcher::finish() {
    if (std::exchange(finished_, true)) return;
    const Deadline deadline = after(options_.flush_s);
    for (const Route& route : routes_) route.queue->end(deadline);
    record_->end(after(record_flush_s));
    const TriggerCounts totals = counts();
    const std::string listed = fmt::format("{} lists them.", options_.undelivered.string());
    for (const auto& receiver : totals.receivers) {
        spdlog::info("{}: {} of {} triggers delivered.{}", receiver.name, receiver.delivered, totals.passed,
                     receiver.undelivered > 0 ? fmt::format(" {} were not; {}", receiver.undelivered, listed) : "");
    }
    if (totals.limited > 0 && !routes_.empty())
        spdlog::warn("{} triggers were over the rate limit; {}", totals.limited, listed);
    if (totals.unrecorded > 0) {
        spdlog::warn("{} lines could not be written to {}.", totals.unrecorded, options_.undelivered.string());
    }
}

Dispatcher::Beam::Beam(Dispatcher& dispatcher, Header header, const BlockStyle& style)
    : dispatcher_(dispatcher), header_(std::move(header)) {
    if (!dispatcher_.has_coincidencer_) return;
    if (header_.tsamp <= 0) {
        throw ConfigError(header_.file + " has no sample time, which a coincidencer needs. Give it with --tsamp.");
    }
    blocks_.emplace(header_, style, [this](const HeimdallBlock& block) { post(block); });
}

Dispatcher::Beam::~Beam() {
    if (blocks_) blocks_->end();
}

// Two reserves keep a pulsar or a storm from using up the minute just before a burst.
bool Dispatcher::Beam::within_rate(const Candidate& candidate) {
    const std::int64_t limit = dispatcher_.options_.rules.per_minute;
    if (limit == 0) return true;
    latest_s_ = std::max(latest_s_, candidate.time_s);
    while (!recent_.empty() && recent_.front().time_s <= latest_s_ - 60) recent_.pop_front();
    const auto is_fainter = [&](const Sent& sent) { return sent.snr < candidate.snr; };
    const auto has_its_dm = [&](const Sent& sent) {
        return std::abs(sent.dm - candidate.dm) <= dm_tolerance(candidate.dm, candidate.dm_error);
    };
    const std::int64_t left = limit - std::ssize(recent_);
    const std::int64_t reserve = limit / 6;
    const bool passes = left > 2 * reserve || (left > reserve && std::ranges::none_of(recent_, has_its_dm)) ||
                        (left > 0 && std::ranges::all_of(recent_, is_fainter));
    if (passes) recent_.push_back({.time_s = latest_s_, .dm = candidate.dm, .snr = candidate.snr});
    return passes;
}

bool Dispatcher::Beam::send(const Candidate& candidate, bool rehearsal) {
    const TriggerOptions& options = dispatcher_.options_;
    if (!candidate.reason.empty()) return false;
    if (!obeys(options.rules, candidate)) {
        ++dispatcher_.filtered_;
        return false;
    }
    const std::string json = trigger_json(header_, candidate, rehearsal);
    if (!within_rate(candidate)) {
        ++dispatcher_.limited_;
        if (!dispatcher_.routes_.empty()) dispatcher_.record(json, "", "Over the rate limit");
        return false;
    }
    ++dispatcher_.passed_;
    std::string voevent;  // the same for every broker, so that a network of them knows it for one event
    for (const Route& route : dispatcher_.routes_) {
        if (route.form == Form::coincidencer) continue;
        if (route.form == Form::voevent && voevent.empty())
            voevent = voevent_of(candidate, header_, options.voevent, rehearsal);
        route.queue->post({.body = route.form == Form::json ? json + "\n" : voevent, .triggers = {json}});
    }
    if (blocks_) {
        blocks_->add(candidate);
        in_block_.push_back(json);
    }
    return true;
}

void Dispatcher::Beam::progress(std::int64_t samples) {
    if (blocks_) blocks_->advance(samples);
}

void Dispatcher::Beam::post(const HeimdallBlock& block) {
    dispatcher_.post_block({.body = block.message(header_), .triggers = std::exchange(in_block_, {})});
}

}  // namespace hd
