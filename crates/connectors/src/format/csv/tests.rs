use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde::{Deserialize, Serialize};
use yarnflow_dataflow::Either;

use super::*;
use crate::FileSource;
use crate::testing::{Place, cut};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Sale {
    shop_name: String,
    cents: i64,
    paid: Option<bool>,
}

fn sales() -> Vec<Sale> {
    vec![
        Sale { shop_name: "a;b,\n\"c\"".into(), cents: -5, paid: Some(true) },
        Sale { shop_name: "é".into(), cents: 7, paid: None },
    ]
}

fn read<F: ReadFormat>(text: impl Into<Vec<u8>>, format: F) -> Result<Vec<F::Record>> {
    let place = Place::local();
    place.put("file", text);
    place.read("file", format)
}

/// `text` with the name of the first shop, in quotes, for `@`.
fn filled(text: &str) -> String {
    text.replace('@', "\"a;b,\n\"\"c\"\"\"")
}

#[test]
fn a_file_gives_the_same_records_however_it_was_saved() {
    for text in [
        "shop_name,cents,paid\n@,-5,true\né,7,\n",
        "\u{feff}\"shop_name\",cents,paid\r\n@,-5,TRUE\r\né,+7,",
        "shop_name;cents;paid\n@;-5;true\n;;\n\né;7;\n \n",
        "shop_name\tcents\tpaid\n@\t-5\ttrue\né\t7\t\n",
        "cents, shop_name, paid\n-5, @, true\n7, é, \n",
        "shop_name,cents,paid\r@,-5,true\ré,7,\r\n",
        "shop_name|cents|paid||\n@|-5|true||\né|7|||\n",
        " Paid ,Note,CENTS,Shop Name\nTrue,x, -5 , @ \n ,,7,é\n",
        "Sales, by cents\n\nExported:;today;\nshopName;cents;paid\n@;-5;true\né;7;\n",
        "sep=;\n\n,\nShop_Name;shop_name;cents;paid\nx;@;-5;true\ny;é;7;\n",
    ] {
        for format in [Csv::<Sale>::new(), Csv::new().optional_header()] {
            assert_eq!(read(filled(text), format).unwrap(), sales(), "{text:?}");
        }
    }
    let old_mac = read("cents,shop_name\r7,é\r", Csv::<Sale>::new());
    assert_eq!(old_mac.unwrap(), sales()[1..]);
}

#[test]
fn without_a_header_cells_are_in_the_order_of_the_fields() {
    for text in ["@,-5,true\né,7,,,\n", "\u{feff};;\n@;-5;true\né;7;\n"] {
        for format in [Csv::<Sale>::new().without_header(), Csv::new().optional_header()] {
            assert_eq!(read(filled(text), format).unwrap(), sales(), "{text:?}");
        }
    }
    let named_like_a_field = read("cents,1,\n", Csv::<Sale>::new().optional_header());
    assert_eq!(named_like_a_field.unwrap()[0].shop_name, "cents");
    assert_eq!(read("a;b\n", Csv::<String>::new().without_header()).unwrap(), ["a;b"]);
    assert!(Csv::<(u8, u8)>::new().plan_reading(UTF_8).is_err());
}

#[test]
fn a_file_without_rows_has_no_records() {
    for text in ["", "\u{feff}", "\r\n", ";;\n", "shop_name,cents"] {
        assert_eq!(read(text, Csv::<Sale>::new()).unwrap(), [], "{text:?}");
    }
}

#[test]
fn text_keeps_its_spaces_unless_it_is_trimmed_and_has_no_quotes() {
    let format = || Csv::<(String, String)>::new().without_header();
    let pair = |a: &str, b: &str| [(a.to_owned(), b.to_owned())];
    assert_eq!(read(" a ,\" b \"", format()).unwrap(), pair(" a ", " b "));
    assert_eq!(read(" a ,\" b \"", format().trim()).unwrap(), pair("a", " b "));
}

#[test]
fn what_cannot_be_read_is_refused_with_its_line_and_cause() {
    for (text, line, cause) in [
        (
            "shop_name;cents\n@;1\nb;1,5\n",
            "line 4",
            "column `cents` has `1,5`, which is not a whole number from",
        ),
        ("shop_name,cents\na\n", "line 2", "between `,`s: 1, not 2 (`shop_name,cents`)"),
        ("shop_name,cents\na,1,500\n", "line 2", "`a,1,500` has the wrong number of cells"),
        (
            "shop_name,price\na,1\n",
            "line 2",
            "column `cents` is missing; the columns are `shop_name,price`",
        ),
        ("shop_name,cents,cents\na,1,2\n", "line 2", "column `cents` appears twice"),
        ("shop_name,cents\n\"a,1\nb,2\n", "line 2", "a quote is never closed"),
        ("shop_name,cents\n\"a,1\n\"b\",2\n", "line 2", "text follows a closing quote"),
        ("shop_name,cents\ra,1\rb,x\r", "line 3", "has `x`"),
        ("a,1\nb,2\n", "no header", "starts with `a,1`"),
        ("a,1\nshop_name,cents\nb,2\n", "no header", "`without_header`"),
    ] {
        let message = read(filled(text), Csv::<Sale>::new()).unwrap_err().to_string();
        assert!(message.contains(line) && message.contains(cause), "{text:?}: {message}");
    }
}

#[test]
fn a_bad_row_goes_to_the_side_output_whole() {
    let text = filled("shop_name,cents\n@,x\né,7\n");
    let records = read(text, Csv::<Sale>::new().or_undecodable()).unwrap();
    let [Either::Right(bad), Either::Left(good)] = &records[..] else { panic!("{records:?}") };
    assert_eq!((&bad.bytes[..], good), (filled("@,x").as_bytes(), &sales()[1]));
}

#[test]
fn files_are_written_with_a_header_and_the_extension_of_their_delimiter() {
    let place = Place::local();
    for (name, format, text) in [
        ("a.csv", Csv::new(), "shop_name,cents,paid\n@,-5,true\né,7,\n"),
        ("a.tsv", Csv::new().delimiter(b'\t').without_header(), "@\t-5\ttrue\né\t7\t\n"),
    ] {
        place.write(name, format, &sales()).unwrap();
        let path = place.files(name).remove(0).path;
        assert!(path.name().ends_with(&name[1..]));
        assert_eq!(place.bytes(&path), filled(text).as_bytes());
    }
    assert!(place.write("b", Csv::new(), &[(1, 2)]).unwrap_err().to_string().contains("no names"));
    assert!(place.write("c", Csv::new().delimiter(b'"'), &sales()).is_err());
}

#[test]
fn a_quote_that_swallows_the_rest_of_a_file_fails_it_despite_a_side_output() {
    let error =
        read("shop_name,cents\n\"a,1\nb,2\n", Csv::<Sale>::new().or_undecodable()).unwrap_err();
    assert!(error.to_string().contains("never closed"), "{error}");
}

#[test]
fn a_last_row_with_a_quoted_line_break_needs_no_line_break_of_its_own() {
    let expected = [Sale { shop_name: "two\nlines".into(), cents: 1, paid: None }];
    for text in ["cents,shop_name\n1,\"two\nlines\"", "shop_name,cents\r\n\"two\nlines\",1"] {
        assert_eq!(read(text, Csv::<Sale>::new()).unwrap(), expected, "{text:?}");
    }
}

#[test]
fn an_alias_is_no_position() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Aliased {
        #[serde(alias = "ok")]
        paid: bool,
        shop: String,
    }
    let mut format = Csv::<Aliased>::new();
    assert_eq!(format.decode(b"TRUE,ACME").unwrap(), Aliased { paid: true, shop: "ACME".into() });
    assert!(format.decode(b"true,a,b").is_err());
}

#[test]
fn a_message_is_one_row() {
    let (mut format, mut message) = (Csv::<Sale>::new(), Vec::new());
    format.encode(&sales()[0], &mut message).unwrap();
    assert_eq!(message, filled("@,-5,true").as_bytes());
    assert_eq!(format.decode(&message).unwrap(), sales()[0]);
    assert_eq!(format.decode("é,7,\r\n".as_bytes()).unwrap(), sales()[1]);
    assert!(format.decode(b"a,1,\nb,2,").is_err() && format.decode(b"").is_err());
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Sparse {
    id: i64,
    name: Option<String>,
    n: Option<i64>,
}

fn sparse(id: i64, name: Option<&str>, n: Option<i64>) -> Sparse {
    Sparse { id, name: name.map(String::from), n }
}

#[test]
fn only_text_can_be_empty_without_being_none() {
    let text = "id,name,n\n1,\"\",\"\"\n2,, \n3.0, ,5.00\n";
    let expected =
        [sparse(1, Some(""), None), sparse(2, None, None), sparse(3, Some(" "), Some(5))];
    assert_eq!(read(text, Csv::<Sparse>::new()).unwrap(), expected);
    let all_quoted = "\"id\",\"name\"\n\"2\",\"\"\n";
    assert_eq!(read(all_quoted, Csv::<Sparse>::new()).unwrap(), expected[1..2]);
    for (id, cause) in [
        ("\"\"", "has no value"),
        ("1.5", "not a whole number"),
        ("1.23457E+11", "not a whole number"),
        ("12.000", "not clearly 12 or 12000"),
    ] {
        let error = read(format!("id,name\n{id},a\n"), Csv::<Sparse>::new()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_row_of_empty_cells_is_a_record_only_if_each_field_can_be_none() {
    fn check<T: Data + PartialEq + std::fmt::Debug>(records: &[T], text: &str) {
        let (place, format) = (Place::local(), Csv::new().without_header());
        place.write("out", format.clone(), records).unwrap();
        assert_eq!(String::from_utf8(place.bytes(&place.files("out")[0].path)).unwrap(), text);
        assert_eq!(place.read("out", format).unwrap(), records);
    }
    let empty = || Some(String::new());
    check(&[(empty(), None), (None, None), (None, empty())], "\"\",\n,\n,\"\"\n");
    check(&[(None::<String>, String::new())], ",\"\"\n");
    check(&[None, empty()], "\n\"\"\n");
    check(&[String::new()], "\"\"\n");

    let gaps = ",\n\n , \n,,,\n";
    assert_eq!(read(gaps, Csv::<(Option<u8>, String)>::new().without_header()).unwrap(), []);
    let format = Csv::<(Option<u8>, Option<String>)>::new().without_header();
    assert_eq!(read(gaps, format).unwrap(), [(None, None)]);
}

#[test]
fn hives_text_has_nulls_and_no_quotes() {
    let text = "1|\\N|\\N\n2|\"Big\" sale|\n3|\"|7\n4||8\n".replace('|', "\x01");
    let expected = [
        sparse(1, None, None),
        sparse(2, Some("\"Big\" sale"), None),
        sparse(3, Some("\""), Some(7)),
        sparse(4, Some(""), Some(8)),
    ];
    assert_eq!(read(text, Csv::<Sparse>::hive()).unwrap(), expected);
    let place = Place::local();
    let lone = ["", "\"\"", " "].map(|text| (text.to_owned(),));
    place.write("lone", Csv::hive(), &lone).unwrap();
    assert_eq!(place.bytes(&place.files("lone")[0].path), b"\n\"\"\n \n");
    for name in ["a\nb", "\x01", "\\N"] {
        let error = place.write("out", Csv::hive(), &[sparse(1, Some(name), None)]).unwrap_err();
        assert!(error.to_string().contains("cannot hold"), "{error}");
    }
}

#[test]
fn the_columns_that_a_hive_table_has_gained_are_null_in_its_older_files() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Grown {
        id: u8,
        day: u8,
        old: u8,
        new: Option<u8>,
    }
    let place = Place::local();
    place.put("good/day=9/file", "1\x012\n3\x014\x015\n");
    let expected = [(1, 2, None), (3, 4, Some(5))];
    let expected = expected.map(|(id, old, new)| Grown { id, day: 9, old, new });
    assert_eq!(place.read("good", Csv::<Grown>::hive()).unwrap(), expected);

    place.put("commas/day=9/file", "1,2,3\n");
    let message = place.read("commas", Csv::<Grown>::hive()).unwrap_err().to_string();
    assert!(message.contains("1, not 3 (`id,old,new`)"), "{message}");
}

#[test]
fn sparks_backslashes_escape_only_between_quotes() {
    let text = r#"1,"say \"hi\"",@2,"5\"",@3,a\b,@4,"c:\\",@5,"\n",@"#.replace('@', "\n");
    let names = read(text, Csv::<Sparse>::spark()).unwrap().into_iter().flat_map(|row| row.name);
    assert_eq!(Vec::from_iter(names), [r#"say "hi""#, r#"5""#, r"a\b", r"c:\", r"\n"]);
}

#[test]
fn a_formula_stays_text_only_in_files_for_spreadsheets() {
    let (place, records) = (Place::local(), [sparse(-1, Some("=SUM(1,2)"), Some(-2))]);
    place.write("people", Csv::new().for_spreadsheets(), &records).unwrap();
    place.write("programs", Csv::new(), &records).unwrap();
    let text = |name| String::from_utf8(place.bytes(&place.files(name)[0].path)).unwrap();
    assert_eq!(text("people"), "\u{feff}id,name,n\n-1,\"'=SUM(1,2)\",-2\n");
    assert_eq!(text("programs"), "id,name,n\n-1,\"=SUM(1,2)\",-2\n");
}

#[test]
fn a_directory_gives_the_column_that_a_file_lacks() {
    let place = Place::local();
    place.put("csv/ID=1/name=a%2Fb/file", "n\n5\n");
    place.put("csv/ID=2/name=c/file", "name,n\nown,6\n");
    place.put("hive/name=__HIVE_DEFAULT_PARTITION__/file", "3\x017\n");
    place.put("hive/name=d/n=9/file", "4\n");
    let expected = [sparse(1, Some("a/b"), Some(5)), sparse(2, Some("own"), Some(6))];
    assert_eq!(place.read("csv", Csv::<Sparse>::new()).unwrap(), expected);
    let expected = [sparse(3, None, Some(7)), sparse(4, Some("d"), Some(9))];
    assert_eq!(place.read("hive", Csv::<Sparse>::hive()).unwrap(), expected);
}

#[test]
fn bytes_are_quoted_as_text_is() {
    let mut row = Vec::new();
    Csv::new().encode(&(c"a,b".to_owned(), 1), &mut row).unwrap();
    assert_eq!(row, b"\"a,b\",1");
}

#[test]
fn another_encoding_holds_for_the_header_the_rows_and_the_rejects() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct City {
        #[serde(rename = "名")]
        name: String,
        n: u8,
    }
    let place = Place::local();
    // The second byte of 東 is a `|`.
    let text = encoding_rs::GBK.encode("名|n\n東京|1\n北京|x\n").0;
    place.put("file", [&text[..], b"\x81|\x81"].concat());
    let source = FileSource::new("unused", Csv::<City>::new().or_undecodable()).encoding("gbk");
    let records = place.read_source(source, &place.files("file"), 1).unwrap();
    let [Either::Left(good), Either::Right(bad), Either::Right(no_text)] = &records[..] else {
        panic!("{records:?}")
    };
    assert_eq!((&*good.name, &*bad.text), ("東京", "北京|x"));
    assert_eq!(no_text.reason, "it is no text in GBK");
}

fn cell() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        40 => select(&["\n", "\r\n", "\r", "\"", "\\", ",", " ", "a", "é"][..]).prop_map(String::from),
        1 => Just("x".repeat(30_000)),
    ];
    vec(piece, 0..4).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..Default::default() })]

    #[test]
    fn any_cuts_and_restores_give_back_what_was_written(
        rows in vec((cell(), cell()), 1..30),
        cuts in vec(any::<Index>(), 0..8),
        reads in 1..3_usize,
    ) {
        let (place, format) = (Place::local(), Csv::new().delimiter(b',').without_header());
        place.write("out", format.clone(), &rows).unwrap();
        let file = place.files("out").remove(0);
        let bytes = place.bytes(&file.path);
        let mut other = csv::ReaderBuilder::new().has_headers(false).from_reader(&bytes[..]);
        prop_assert!(other.deserialize::<(String, String)>().map(Result::unwrap).eq(rows.clone()));

        let mut offsets: Vec<_> = cuts.iter().map(|at| at.index(bytes.len()) as u64).collect();
        offsets.sort_unstable();
        prop_assert!(place.read_restoring(format, &cut(&file, offsets), reads).unwrap() == rows);
    }

    #[test]
    fn values_come_back_as_they_were(
        texts in vec((prop::option::of(cell()), prop::option::of(cell())), 1..20),
        numbers in vec((prop::option::of(prop::num::f64::ANY), prop::num::f32::ANY, any::<i128>()), 1..20),
        is_spark: bool,
    ) {
        let place = Place::local();
        let format = if is_spark { Csv::spark() } else { Csv::new() };
        let format = format.delimiter(b',').without_header();
        place.write("texts", format.clone(), &texts).unwrap();
        prop_assert_eq!(place.read("texts", format).unwrap(), texts);
        let format = Csv::new().without_header();
        place.write("numbers", format.clone(), &numbers).unwrap();
        let read = place.read("numbers", format).unwrap();
        prop_assert_eq!(format!("{read:?}"), format!("{numbers:?}"));
    }

    #[test]
    fn any_bytes_give_the_same_outcome_at_any_cut(text in "[a1,;\"\r\n ]{1,40}", at in any::<Index>()) {
        let (place, format) = (Place::local(), Csv::<(String, u8)>::new().without_header());
        place.put("file", text.clone());
        let splits = cut(&place.files("file")[0], [at.index(text.len()) as u64]);
        let whole = place.read("file", format.clone().or_undecodable()).ok();
        prop_assert_eq!(place.read_restoring(format.or_undecodable(), &splits, 1).ok(), whole);
    }
}
