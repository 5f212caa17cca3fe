// What a run says of its machine: names from short lists, and not the whole user agent.

import { describeDevice } from "../runner/runner.js";

const MAX_TEXT = 128;
// The first that matches, as most browsers also claim to be those below them.
const BROWSERS = {
  Edge: /Edg(?:e|A|iOS)?\/(\d+)/,
  Opera: /OPR\/(\d+)/,
  "Samsung Internet": /SamsungBrowser\/(\d+)/,
  Firefox: /(?:Firefox|FxiOS)\/(\d+)/,
  Chrome: /(?:Chrome|Chromium|CriOS)\/(\d+)/,
  Safari: /Version\/(\d+).*Safari\//,
};
const SYSTEMS = {
  Android: /Android/,
  iOS: /iPhone|iPad/,
  ChromeOS: /CrOS/,
  Windows: /Windows/,
  macOS: /Macintosh/,
  Linux: /Linux/,
};

/** @param {string} agent @param {number} touches An iPad calls itself a Mac, but has these. */
export function describeAgent(agent, touches) {
  const [browser, pattern] = Object.entries(BROWSERS).find(([, it]) => it.test(agent)) ?? ["Other"];
  const [os] = Object.entries(SYSTEMS).find(([, it]) => it.test(agent)) ?? ["Other"];
  const browser_version = Number(pattern?.exec(agent)?.[1]) || null;
  return { browser, browser_version, os: os === "macOS" && touches > 1 ? "iOS" : os };
}

/** @param {GPUDevice} device */
export function describePlatform(device) {
  const { name, software } = describeDevice(device);
  return {
    gpu: name.slice(0, MAX_TEXT),
    driver: "",
    backend: "WebGPU", // A browser does not tell what lies below that.
    software,
    ...describeAgent(navigator.userAgent, navigator.maxTouchPoints),
  };
}
