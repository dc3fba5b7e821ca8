/* Stands in for both libnvidia-ml and libcuda, under the real Python bindings.
 *
 * It reads the file that FAKE_DRIVER names at each call. Its lines are:
 *   gpu UUID NAME BYTES    a card, in PCI order; with BYTES 0 it answers few queries, as under WSL
 *   mig UUID NAME BYTES    an instance of the card above
 *   compute UUID PID BYTES, graphics UUID PID BYTES
 *   closed UUID - 0        a card above that this user may not open
 *   load UUID - PERCENT    42 unless given
 *   capability - - NUMBER  of every card, such as 60; 90 unless given
 *   driver - - NUMBER      the newest CUDA, such as 13000; 12080 unless given
 *   cuda UUID - 0          CUDA's own order
 * A process has a context on cuda:N if its FAKE_CONTEXT is N.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, TOO_SMALL = 7, NO_DRIVER = 9 };
typedef struct { char kind[16], uuid[96], word[64]; unsigned long long bytes; } Line;
typedef struct { unsigned pid; unsigned long long bytes; unsigned instance, slice; } Process;

/* Lines count from 1, and a line's number is also its device's handle. */
static Line line(intptr_t number) {
    Line found = {0};
    FILE *file = fopen(getenv("FAKE_DRIVER"), "r");
    while (file && number-- > 0)
        if (fscanf(file, "%15s %95s %63s %llu", found.kind, found.uuid, found.word, &found.bytes) != 4) found.kind[0] = 0;
    if (file) fclose(file);
    return found;
}
static int is(intptr_t number, const char *kind) { return !strcmp(line(number).kind, kind); }
static intptr_t nth(const char *kind, unsigned index) {
    for (intptr_t number = 1; line(number).kind[0]; number++)
        if (is(number, kind) && index-- == 0) return number;
    return 0;
}
static unsigned count(const char *kind) { unsigned n = 0; while (nth(kind, n)) n++; return n; }
static long long number(const char *kind, const char *uuid, long long otherwise) {
    for (unsigned i = 0; i < count(kind); i++)
        if (!strcmp(line(nth(kind, i)).uuid, uuid)) return line(nth(kind, i)).bytes;
    return otherwise;
}

static int processes(const char *kind, intptr_t device, unsigned *room, Process *out) {
    unsigned n = 0;
    if (!line(device).bytes) return NOT_SUPPORTED;
    for (unsigned i = 0; i < count(kind); i++) {
        Line found = line(nth(kind, i));
        if (strcmp(found.uuid, line(device).uuid)) continue;
        if (n < *room) out[n] = (Process){atoi(found.word), found.bytes, 0, 0};
        n++;
    }
    int status = n > *room ? TOO_SMALL : OK;
    *room = n;
    return status;
}

int nvmlInitWithFlags(unsigned flags) { return count("gpu") ? OK : NO_DRIVER; }
int nvmlSystemGetDriverVersion(char *out, unsigned n) { strcpy(out, "570.86.10"); return OK; }
int nvmlSystemGetCudaDriverVersion(int *out) { *out = number("driver", "-", 12080); return OK; }
int nvmlDeviceGetCount_v2(unsigned *out) { *out = count("gpu"); return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, intptr_t *out) {
    *out = nth("gpu", index);
    return number("closed", line(*out).uuid, 1) ? OK : NO_PERMISSION;
}
int nvmlDeviceGetUUID(intptr_t device, char *out, unsigned n) { strcpy(out, line(device).uuid); return OK; }
int nvmlDeviceGetName(intptr_t device, char *out, unsigned n) { strcpy(out, line(device).word); return OK; }
int nvmlDeviceGetCudaComputeCapability(intptr_t device, int *major, int *minor) {
    *major = number("capability", "-", 90) / 10;
    *minor = number("capability", "-", 90) % 10;
    return OK;
}
int nvmlDeviceGetMigMode(intptr_t device, unsigned *now, unsigned *next) {
    *now = *next = is(device + 1, "mig");
    return *now ? OK : NOT_SUPPORTED;
}
int nvmlDeviceGetMaxMigDeviceCount(intptr_t device, unsigned *out) { *out = 7; return OK; }
int nvmlDeviceGetMigDeviceHandleByIndex(intptr_t device, unsigned slot, intptr_t *out) {
    for (unsigned i = 0; i <= slot; i++)
        if (!is(*out = device + 1 + i, "mig")) return NOT_FOUND;
    return OK;
}
int nvmlDeviceGetMemoryInfo(intptr_t device, unsigned long long *out) {
    out[0] = line(device).bytes;
    out[2] = 3000000000;
    return out[0] ? OK : NOT_SUPPORTED;
}
int nvmlDeviceGetUtilizationRates(intptr_t device, unsigned *out) {
    out[0] = number("load", line(device).uuid, 42);
    return is(device, "gpu") && line(device).bytes ? OK : NOT_SUPPORTED;
}
int nvmlDeviceGetComputeRunningProcesses_v3(intptr_t d, unsigned *n, Process *p) { return processes("compute", d, n, p); }
int nvmlDeviceGetGraphicsRunningProcesses_v3(intptr_t d, unsigned *n, Process *p) { return processes("graphics", d, n, p); }

int cuInit(unsigned flags) { return !count("cuda"); }
int cuDeviceGetCount(int *out) { *out = count("gpu"); return OK; }
int cuDeviceGet(int *out, int ordinal) { *out = ordinal; return OK; }
int cuDeviceGetUuid(unsigned char *out, int device) {
    Line found = line(nth("cuda", device));
    for (int i = 0; i < 16; i++) sscanf(found.uuid + 4 + 2 * i, "%2hhx", out + i);
    return OK;
}
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    *active = getenv("FAKE_CONTEXT") && atoi(getenv("FAKE_CONTEXT")) == device;
    return OK;
}
