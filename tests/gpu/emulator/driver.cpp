// The driver: two devices, their memory, streams and graphs. A module is a library that nvrtc.cpp has built.

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "device.h"
#include "kernel.h"

enum Status { SUCCESS = 0, OUT_OF_MEMORY = 2, NOT_FOUND = 500 };

const size_t CAPACITY = size_t(4) << 30, ALIGNMENT = 256, MOST_PENDING = 256;
// Larger buffers are left untouched, and so cost the host nothing.
const size_t MOST_POISONED = 64 << 20;
const char POISON = -1;

struct Device {
    std::map<const char *, size_t, std::greater<>> allocations;
    size_t used;
};

using Graph = std::vector<std::pair<double, Job>>;

struct Stream {
    Device *device;
    Graph pending;
    Graph *capture;
    // The prices of its jobs so far. Between two events that are timed, jobs are only priced, which keeps trials quick.
    double clock = 0;
    bool is_timed = false;
};

struct Event {
    bool is_timed;
    double clock;
};

static std::recursive_mutex lock;
static Device devices[2];
static std::set<const void *> plain_kernels;
static thread_local Device *current;
static thread_local bool is_capturing;

static void drain(Stream *stream) {
    std::lock_guard guard(lock);
    EXPECT(current == stream->device && !stream->capture);
    for (auto &[price, job] : std::exchange(stream->pending, {})) job();
}

Exclusive::Exclusive() { lock.lock(); }
Exclusive::~Exclusive() { lock.unlock(); }

void enqueue(Stream *stream, double price, Job job) {
    std::lock_guard guard(lock);
    EXPECT(current == stream->device);
    if (!stream->capture) stream->clock += price;
    if (stream->is_timed) return;
    (stream->capture ? *stream->capture : stream->pending).emplace_back(price, std::move(job));
    if (stream->pending.size() > MOST_PENDING && !stream->capture) drain(stream);
}

void expect_no_capture() { EXPECT(current && !is_capturing); }

void expect_on_device(const void *pointer, size_t len) {
    auto start = static_cast<const char *>(pointer);
    auto found = current->allocations.lower_bound(start);
    EXPECT(found != current->allocations.end() && start + len <= found->first + found->second);
}

static int copy(void *to, const void *from, size_t len, Stream *stream, bool to_device, bool from_device) {
    enqueue(stream, 0, [=] {
        if (to_device) expect_on_device(to, len);
        if (from_device) expect_on_device(from, len);
        memcpy(to, from, len);
    });
    return SUCCESS;
}

extern "C" {
int cuInit(unsigned) { return SUCCESS; }
// The real NVRTC asks any driver that it finds for this.
int cuGetExportTable(const void **, const void *) { return NOT_FOUND; }
int cuDriverGetVersion(int *version) { return *version = 13000, SUCCESS; }
int cuGetErrorString(int, const char **text) { return *text = "refused by the emulator", SUCCESS; }

int cuDeviceGetCount(int *count) { return *count = std::size(devices), SUCCESS; }
int cuDeviceGet(int *device, int index) { return *device = index, SUCCESS; }
int cuDeviceGetName(char *name, int len, int) { return snprintf(name, len, "an emulator"), SUCCESS; }
int cuDeviceTotalMem_v2(size_t *total, int) { return *total = CAPACITY, SUCCESS; }
int cuDevicePrimaryCtxRetain(Device **context, int device) { return *context = &devices[device], SUCCESS; }
int cuDeviceGetDefaultMemPool(Device **pool, int device) { return *pool = &devices[device], SUCCESS; }
int cuCtxSetCurrent(Device *context) { return current = context, SUCCESS; }

int cuDeviceGetAttribute(int *value, int attribute, int) {
    const int MAJOR = 75, MINOR = 76;
    EXPECT(attribute == MAJOR || attribute == MINOR);
    const char *given = getenv("EMULATED_ARCHITECTURE");
    int architecture = given ? atoi(given) : 90;
    return *value = attribute == MAJOR ? architecture / 10 : architecture % 10, SUCCESS;
}

int cuMemPoolSetAttribute(Device *, int, void *) { return SUCCESS; }
int cuMemPoolGetAttribute(Device *pool, int, uint64_t *used) {
    std::lock_guard guard(lock);
    return *used = pool->used, SUCCESS;
}

int cuMemAllocAsync(char **start, size_t len, Stream *stream) {
    std::lock_guard guard(lock);
    expect_no_capture();
    if (len > CAPACITY - current->used) drain(stream);
    if (len > CAPACITY - current->used) return OUT_OF_MEMORY;
    char *bytes = *start = static_cast<char *>(aligned_alloc(ALIGNMENT, (len / ALIGNMENT + 2) * ALIGNMENT));
    if (len <= MOST_POISONED) memset(bytes, POISON, len);
    memset(bytes + len, POISON, ALIGNMENT);
    current->used += len;
    enqueue(stream, 0, [=] { current->allocations[bytes] = len; });
    return SUCCESS;
}

int cuMemFreeAsync(char *start, Stream *stream) {
    enqueue(stream, 0, [=] {
        size_t len = current->allocations.at(start);
        bool nothing_overran = std::count(start + len, start + len + ALIGNMENT, POISON) == ALIGNMENT;
        EXPECT(nothing_overran);
        current->allocations.erase(start);
        current->used -= len;
        free(start);
    });
    return SUCCESS;
}

int cuMemHostAlloc(void **start, size_t len, unsigned) {
    expect_no_capture();
    return (*start = malloc(len)) ? SUCCESS : OUT_OF_MEMORY;
}
int cuMemFreeHost(void *start) { return free(start), SUCCESS; }

int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t len, Stream *on) { return copy(to, from, len, on, true, false); }
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t len, Stream *on) { return copy(to, from, len, on, false, true); }
int cuMemcpyDtoDAsync_v2(void *to, void *from, size_t len, Stream *on) { return copy(to, from, len, on, true, true); }

int cuStreamCreate(Stream **stream, unsigned) { return *stream = new Stream{current, {}, nullptr}, SUCCESS; }
int cuStreamSynchronize(Stream *stream) { return drain(stream), SUCCESS; }
int cuStreamDestroy_v2(Stream *stream) { return drain(stream), delete stream, SUCCESS; }

int cuStreamBeginCapture_v2(Stream *stream, int) {
    expect_no_capture();
    return is_capturing = true, stream->capture = new Graph, SUCCESS;
}
int cuStreamEndCapture(Stream *stream, Graph **graph) {
    return is_capturing = false, *graph = std::exchange(stream->capture, nullptr), SUCCESS;
}
int cuGraphInstantiateWithFlags(Graph **copy, Graph *graph, uint64_t) { return *copy = new Graph(*graph), SUCCESS; }
int cuGraphDestroy(Graph *graph) { return delete graph, SUCCESS; }
int cuGraphExecDestroy(Graph *graph) { return delete graph, SUCCESS; }
int cuGraphLaunch(Graph *graph, Stream *stream) {
    for (auto &[price, job] : *graph) enqueue(stream, price, job);
    return SUCCESS;
}

int cuEventCreate(Event **event, unsigned flags) { return *event = new Event{flags == 0, 0}, SUCCESS; }
int cuEventDestroy_v2(Event *event) { return delete event, SUCCESS; }
int cuEventRecord(Event *event, Stream *stream) {
    stream->is_timed ^= event->is_timed;
    return event->clock = stream->clock, SUCCESS;
}
int cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
    return *milliseconds = (end->clock - start->clock) / 1000, SUCCESS;
}

int cuModuleLoadData(void **module, const char *path) {
    expect_no_capture();
    return (*module = dlopen(path, RTLD_NOW)) ? SUCCESS : NOT_FOUND;
}
int cuModuleGetFunction(void **kernel, void *module, const char *name) {
    std::lock_guard guard(lock);
    *kernel = dlsym(module, (std::string("kernel_") + name).c_str());
    if (strstr(name, "plain_")) plain_kernels.insert(*kernel);
    return *kernel ? SUCCESS : NOT_FOUND;
}

int cuLaunchKernel(const Kernel *kernel, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned, Stream *stream, const char **arguments, void **) {
    std::vector<std::string> copies;
    for (size_t size : kernel->sizes) {
        const char *argument = arguments[copies.size()];
        EXPECT(!argument == !size);
        if (!argument) break;
        copies.emplace_back(argument, size);
    }
    std::lock_guard guard(lock);
    enqueue(stream, plain_kernels.count(kernel) ? 100 : 2, [=] {
        std::vector<const void *> pointers;
        for (const std::string &copy : copies) pointers.push_back(copy.data());
        kernel->run(blocks, threads, pointers.data());
    });
    return SUCCESS;
}
}
