package sheet

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

func TestASheetIsTheSameHoweverSaved(t *testing.T) {
	const plain = "name,site_code,floor\ndoor,\"Köln, Süd\",-1\ncam,,3\n"
	utf16, err := textunicode.UTF16(textunicode.LittleEndian, textunicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	for form, c := range map[string]struct {
		file  string
		lines []int
	}{
		"plain":          {plain, []int{2, 3}},
		"BOM and CRLF":   {"\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"), []int{2, 3}},
		"CR":             {strings.ReplaceAll(plain, "\n", "\r"), []int{2, 3}},
		"UTF-16":         {utf16, []int{2, 3}},
		"semicolons":     {"name;site_code;floor\ndoor;Köln, Süd;-1\ncam;;3", []int{2, 3}},
		"tabs":           {"name\tsite_code\tfloor\ndoor\tKöln, Süd\t-1\ncam\t\t3\n", []int{2, 3}},
		"sep=":           {"sep=|\nname|site_code|floor\ndoor|Köln, Süd|-1\ncam||3\n", []int{3, 4}},
		"headings":       {"FLOOR,\"Site\nCode\", Name \n-1,\"Köln, Süd\",door\n3,,cam\n", []int{3, 4}},
		"title":          {"The 5\" doors,,\nSaved,today,\n\n" + plain, []int{5, 6}},
		"empty cells":    {",name,,site-code,floor,\n,,,,,\n,door,,\"Köln, Süd\",-1,\n\n,cam,,,3\n,,\n", []int{3, 5}},
		"padded":         {"name , site_code, floor\n door\u00a0, \"Köln, Süd \", -1 \ncam , , 3\n", []int{2, 3}},
		"with an export": {"name,floor,site_code,state:online\ndoor,'-1,\"Köln, Süd\",true\ncam,3,,false\n", []int{2, 3}},
	} {
		registrations, lines, err := Read(strings.NewReader(c.file))
		var got string
		for _, r := range registrations {
			got += fmt.Sprintln(r.Name, r.Labels)
		}
		const want = "door map[floor:-1 site_code:Köln, Süd]\ncam map[floor:3 site_code:]\n"
		if err != nil || got != want || !slices.Equal(lines, c.lines) {
			t.Errorf("%s: %q on lines %v: %v", form, got, lines, err)
		}
	}
}

func TestAnErrorNamesTheLineAndTheCause(t *testing.T) {
	issued, err := token.NewKey().Issue(&wire.Claims{Name: "door"}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{
		"":                                           `no column is headed "name"`,
		"id,site\ndoor,north\n":                      `no column is headed "name"`,
		"name,imei\ndoor,1\ncam,8.6E+14\n":           `line 3: imei: "8.6E+14" is a number that a spreadsheet has rounded`,
		"name;site\n8,61235E+14;north\n":             `line 2: "8,61235E+14" is a number`,
		"name,phone\ndoor,#NAME?\n":                  `line 2: phone: "#NAME?" is a spreadsheet's error`,
		"\nname,Site,site\n":                         `line 2: columns 2 and 3 are both "site"`,
		"name\ndoor\n\ndoor\n":                       `line 4: "door" is on line 2 too`,
		"name,site,floor\ndoor,north\n":              "line 2: the header has 3 cells, and this row has 2",
		"name,site,floor\ndoor,Köln, Süd,\n":         "line 2: the header has 3 cells, and this row has 4",
		"name,,site\ndoor,x,north\n":                 `line 2: "x" is in column 2, which has no heading`,
		"name,site\n,north\n":                        "line 2: the name is empty",
		"name,site\ndoor,north\nName,Site\n":         "line 3: this looks like a second header",
		"door,north\nname,site\nwell,south\n":        "line 1: this looks like a terminal's row",
		"name,floor\ndoor,1.5E+00\nTotal,1.5\n":      "line 3: this looks like a second header or a row of totals",
		"cam\ndoor\nname\nwell\n":                    "line 2: this looks like a terminal's row",
		"Doors\nname,site\ndoor,\"north\ncam,x":      "line 3: a quotation mark",
		"name,site\ndoor,K\xf6ln\n":                  "line 2: this is not UTF-8",
		"name,token\ndoor," + issued.Text():          "line 2: token: this is a token",
		"name" + strings.Repeat("\n,", maxCells/2+1): "limit of 5000000 cells",
	} {
		if _, _, err := Read(strings.NewReader(file)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.80q: %v, want %s", file, err, want)
		}
	}
	if _, _, err := Read(bytes.NewReader(make([]byte, MaxBytes+1))); !strings.Contains(fmt.Sprint(err), "limit of 64 MiB") {
		t.Errorf("a file over the limit: %v", err)
	}
}

func TestNamesComeFromAListOrASheet(t *testing.T) {
	for file, want := range map[string]string{
		"door\n\n a,b \nname\n":            "[door a,b name] [1 3 4] <nil>",
		"door\rcam\r":                      "[door cam] [1 2] <nil>",
		"Name\r\ndoor\r\n":                 "[door] [2] <nil>",
		"Doors\nimei;name\n8.6E+14;'+49\n": "[+49] [3] <nil>",
		"door,Hall\ncam,Lobby\n":           "line 1: ",
		"door;\n":                          "line 1: ",
		"\"door\"\n\"cam\"\n":              "line 1: ",
		"860000000000001\n8.6E+14\n":       "line 2: ",
	} {
		if got := fmt.Sprintln(ReadNames(strings.NewReader(file))); !strings.Contains(got, want) {
			t.Errorf("%q: %s, want %s", file, got, want)
		}
	}
}

func FuzzExportIsInertAndReadsBackExactly(f *testing.F) {
	for _, seed := range []string{
		"-5", "+49 30 1", "=x", "'x", "'=x", "''", "@a", " =1", " ", "' ", "x ", "x '", "a;=1", `a;"=1"`, "a; '-1;", ";", "＝1",
		"8.6E+14", "'8.6E+14", "#N/A", "Name", "Total", `"`, `a,"b"`, "007", "sep=;",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		_, _, _ = Read(strings.NewReader("name,a\n" + value)) // No file makes it panic.
		if value == "" || !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) || !Registrable(value) {
			return
		}
		var file bytes.Buffer
		err := Write(&file, []*wire.Terminal{{Name: value, Labels: map[string]string{"kind": value}, Left: "\n" + value}, {Name: "app/~1"}})
		if err != nil {
			t.Fatal(err)
		}
		checkInert(t, file.String())
		read, _, err := Read(bytes.NewReader(file.Bytes()))
		if err != nil || len(read) != 1 || read[0].Name != value || len(read[0].Labels) != 1 || read[0].Labels["kind"] != value {
			t.Errorf("%q was written as %q, and read as %v: %v", value, &file, read, err)
		}
	})
}

// checkInert reads a file as spreadsheets in different countries would, and looks for formulas.
func checkInert(t *testing.T, file string) {
	t.Helper()
	for _, separator := range ",;" {
		reader := csv.NewReader(strings.NewReader(file))
		reader.Comma = separator
		reader.FieldsPerRecord = -1
		reader.LazyQuotes = true
		rows, err := reader.ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		for _, cell := range slices.Concat(rows...) {
			if strings.IndexAny(strings.TrimLeft(cell, ` "`), "=+-@\t\r") == 0 {
				t.Errorf("%q has the formula %q", file, cell)
			}
		}
	}
}

func TestHistoryAsCSVAndGPX(t *testing.T) {
	const position = wire.HistoryKind_HISTORY_KIND_POSITION
	records := []*wire.HistoryRecord{
		{Name: "a<b", Kind: wire.HistoryKind_HISTORY_KIND_AUDIT, Time: 1000, Type: "commanded", Detail: "=1\n", Actor: "@ops", Repeats: 2},
		{Name: "a<b", Kind: position, Time: 5000, Position: &wire.Position{Lat: -33.5, Lon: 0.0000001, Speed: 4.5, Course: 90, Valid: true}},
		{Name: "a<b", Kind: wire.HistoryKind_HISTORY_KIND_EVENT, Time: 5500, Type: "sos", Position: &wire.Position{
			Ignition: new(false), Alarms: []string{"sos", "power-cut"},
		}},
		{Name: "a<b", Kind: position, Time: 5800, Position: &wire.Position{Valid: true}},
		{Name: "a<b", Kind: position, Time: 6000, Position: &wire.Position{Time: 2000, Lat: 1, Lon: 2, Valid: true}},
		{Name: "a<b", Kind: position, Time: 7000, Position: &wire.Position{}},
	}
	var file strings.Builder
	err := WriteHistory(&file, records[:3])
	if want := `time,name,kind,type,detail,actor,repeats,lat,lon,speed,course,valid,alarm,tracker_time,ignition,alarms
1970-01-01T00:00:01.000Z,a<b,audit,commanded,'=1\n,'@ops,2,,,,,,,,,
1970-01-01T00:00:05.000Z,a<b,position,,,,0,-33.5,0.0000001,4.5,90,true,0,,,
1970-01-01T00:00:05.500Z,a<b,event,sos,,,0,0,0,0,0,false,0,,false,sos power-cut
`; err != nil || file.String() != want {
		t.Errorf("the CSV is %s: %v", &file, err)
	}

	file.Reset()
	err = WriteGPX(&file, records)
	if want := `<?xml version="1.0" encoding="UTF-8"?>
<gpx xmlns="http://www.topografix.com/GPX/1/1" version="1.1" creator="Mooring">
  <trk>
    <name>a&lt;b</name>
    <trkseg>
      <trkpt lat="1" lon="2">
        <time>1970-01-01T00:00:02.000Z</time>
      </trkpt>
      <trkpt lat="-33.5" lon="0.0000001">
        <time>1970-01-01T00:00:05.000Z</time>
      </trkpt>
    </trkseg>
  </trk>
</gpx>
`; err != nil || file.String() != want {
		t.Errorf("the GPX is %s: %v", &file, err)
	}
}
